"""Catches an app's HTTP traffic. Start at `recorder`, which every hook asks."""
