"""Shared by the tests, the demo and the benchmarks: temporary servers, shipper processes and table comparison."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
