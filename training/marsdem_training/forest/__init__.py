"""The study's Random Forest: three numbers a patch from 63 texture features."""
