from hypothesis import HealthCheck, settings

from tests.operators.case import Case

# Property tests try the same examples on every run, however busy the machine is.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_make_parametrize_id(val):
    return val.id if isinstance(val, Case) else None
