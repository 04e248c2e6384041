"""Measuring accuracy: matching, mAP with its uncertainty, comparisons of models, and the report."""
