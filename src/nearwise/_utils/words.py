"""A column's name as words, so that one pattern finds it however it is written."""

import re


def name_words(name: object) -> str:
    """In lower case and parted by spaces: "patient no" for patientNo, PATIENT_NO and Patient No."""
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name))
    return " ".join(re.findall(r"[^\W_]+|#", parted)).lower()
