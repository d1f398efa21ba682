"""The floor that any new bundled model must keep on real images."""

from benchmarks.accuracy import scores


def test_real_sites(shared, tmp_path):
    found = dict(scores("marsdem", tmp_path, shared))
    assert found["mcted_00003 reference"]["detail_r"] >= 0.55
    assert found["craters"]["closed_bowls"] >= 0.6
    assert found["craters"]["closed_bowls_elsewhere"] < 0.1
    for site in "mcted_00003", "hirise_gale":
        for reference in "reference", "reference_tracks":
            assert found[f"{site} {reference}"]["rmse_m"] < found[f"{site} {reference}"]["reference_rmse_m"]
