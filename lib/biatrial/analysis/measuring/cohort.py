"""Many scans' measures as one table."""

from collections.abc import Callable
from dataclasses import asdict

from biatrial.analysis.measuring.measurement import Study
from biatrial.errors import BiatrialError


def cohort_row(
    scan_id: str, patient: str, site: str, load: Callable[[], Study]
) -> dict[str, object]:
    """One scan's row. A scan that cannot be measured has its reason under `error`."""
    row: dict[str, object] = {"id": scan_id, "patient": patient, "site": site}
    try:
        study = load()
    except BiatrialError as error:
        return row | {"error": str(error)}
    row |= {"error": None, "label": study.origin}
    for atrium, measures in study.measures.items():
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
