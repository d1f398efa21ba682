"""Where the sun stood over an image: from its records, from a seam map or from its shading."""
