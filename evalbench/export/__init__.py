"""Experiments in other tools' formats."""
