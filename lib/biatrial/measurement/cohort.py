"""Many scans' measures as one table."""

from collections.abc import Callable
from dataclasses import asdict

from biatrial.errors import BiatrialError
from biatrial.measurement.measurement import Measurement


def cohort_row(
    scan_id: str, patient: str, site: str, load: Callable[[], Measurement]
) -> dict[str, object]:
    """One scan's row. A scan that cannot be measured has its reason under `error`."""
    row: dict[str, object] = {"id": scan_id, "patient": patient, "site": site}
    try:
        measurement = load()
    except BiatrialError as error:
        return row | {"error": str(error)}
    row |= {"error": None, "label": measurement.origin}
    for atrium, measures in measurement.measures.items():
        plain = asdict(measures) | {"notes": " ".join(measures.notes)}
        del plain["enhancement"]
        for share in measures.enhancement:
            column = share.criterion
            plain |= {"blood_pool": share.blood_pool, f"percent above {column}": share.percent}
            if share.utah_stage:
                plain[f"Utah stage, {column}"] = share.utah_stage
        row |= {
            f"{atrium} {key}": round(value, 3) if isinstance(value, float) else value
            for key, value in plain.items()
        }
    return row
