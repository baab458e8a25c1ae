"""Targets, scope, surrogates and attrition, which give the index rows."""
