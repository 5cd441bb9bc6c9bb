"""Stages: a forecast frame in, a forecast frame out. Each learns only from errors visible at the origin."""
