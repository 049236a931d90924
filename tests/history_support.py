"""Gives saved runs their places in time."""

from datetime import datetime, timedelta

from conftest import read_csv, write_csv


def set_facts(folder, **facts):
    known = {fact["key"]: fact["value"] for fact in read_csv(folder / "run.csv")}
    write_csv(folder / "run.csv", [{"key": k, "value": v} for k, v in (known | facts).items()])
    return folder


def utc_of(day):
    return f"{datetime(2026, 1, 1) + timedelta(day):%Y-%m-%dT%H:%M:%SZ}"


def set_start(folder, day):
    return set_facts(folder, started_utc=utc_of(day))
