"""Writes the sample: made-up patients, in whom three causes of a stomach bleed are planted.

    python sample_data/simulate.py

- any anti-inflammatory painkiller in the last 30 days
- warfarin together with aspirin in the last 90 days
- a stomach ulcer in the last 365 days

Back pain leads to the painkillers and omeprazole goes with the ulcer, but neither has an effect. Dark stools
are an early sign, and busy patients have more of everything. None of this is medical fact.
"""

from pathlib import Path

import numpy as np
import polars as pl

PATIENTS, DAYS, FIRST_DAY = 4000, 1826, np.datetime64("2020-01-01")
CONDITIONS = {
    "Circulation": ["High blood pressure", "Atrial fibrillation", "Angina", "Varicose veins"],
    "Breathing": ["Common cold", "Bronchitis", "Asthma", "Sinusitis", "Hay fever"],
    "Bones and joints": ["Back pain", "Sprained ankle", "Gout", "Tennis elbow"],
    "Skin": ["Eczema", "Acne", "Psoriasis", "Shingles"],
    "Nerves and mind": ["Migraine", "Insomnia", "Anxiety", "Vertigo"],
    "Digestion": ["Heartburn", "Constipation", "Stomach ulcer", "Dark stools", "Stomach bleed"],
}
DRUGS = {
    "Anti-inflammatory painkillers": ["Ibuprofen", "Naproxen", "Diclofenac", "Meloxicam"],
    "Blood thinners": ["Warfarin", "Aspirin", "Clopidogrel"],
    "Antibiotics": ["Amoxicillin", "Doxycycline", "Azithromycin", "Nitrofurantoin"],
    "Blood pressure drugs": ["Ramipril", "Amlodipine", "Bisoprolol", "Losartan"],
    "Stomach drugs": ["Omeprazole", "Famotidine", "Lactulose"],
    "Other drugs": ["Paracetamol", "Cetirizine", "Salbutamol", "Metformin", "Simvastatin", "Sertraline"],
}
# Events a year in a patient of average activity, where that is not 0.09.
YEARLY = {
    "Warfarin": 0.3,
    "Aspirin": 0.3,
    "Stomach ulcer": 0.04,
    "Omeprazole": 0.02,
    "Dark stools": 0.01,
    "Stomach bleed": 0,
}


def catalogue(groups: dict[str, list[str]], letter: str, level: str) -> pl.DataFrame:
    rows = [
        (f"{letter}{g}{k}", name, group)
        for g, (group, names) in enumerate(groups.items(), 1)
        for k, name in enumerate(names, 1)
    ]
    return pl.DataFrame(rows, ["Code", "Name", level], orient="row")


def main(folder: Path) -> None:
    rng = np.random.default_rng(1)
    since = rng.integers(0, 700, PATIENTS)
    until = np.minimum(since + 400 + rng.exponential(2500, PATIENTS).astype(int), DAYS - 1)
    is_enrolled = (np.arange(DAYS) >= since[:, None]) & (np.arange(DAYS) <= until[:, None])
    activity, born = rng.gamma(5, 0.2, (PATIENTS, 1)), rng.integers(1935, 1995, PATIENTS)

    def happen(chance: np.ndarray | float) -> np.ndarray:
        return (rng.random((PATIENTS, DAYS), np.float32) < chance) & is_enrolled

    def recently(days: np.ndarray, window: int) -> np.ndarray:
        """More than 3 and at most `window` days ago."""
        total = np.pad(days.cumsum(axis=1, dtype=np.int16), ((0, 0), (window + 1, 0)))
        return total[:, window - 3 : window - 3 + DAYS] > total[:, :DAYS]

    names = [name for groups in (CONDITIONS, DRUGS) for members in groups.values() for name in members]
    events = {name: happen(activity * YEARLY.get(name, 0.09) / 365) for name in names}
    painkillers = DRUGS["Anti-inflammatory painkillers"]
    for name in painkillers:
        events[name] |= events["Back pain"] & happen(0.15)
    events["Omeprazole"] |= events["Stomach ulcer"] & happen(0.7)
    hazard = (
        activity * np.where(born < 1955, 1.5, 0.8)[:, None] * 0.008 / 365
        + 0.05 / 27 * recently(np.logical_or.reduce([events[name] for name in painkillers]), 30)
        + 0.25 / 87 * (recently(events["Warfarin"], 90) & recently(events["Aspirin"], 90))
        + 0.2 / 362 * recently(events["Stomach ulcer"], 365)
    )
    bleeds = happen(hazard)
    events["Stomach bleed"] = bleeds & (bleeds.cumsum(axis=1) == 1)
    events["Dark stools"] |= np.roll(events["Stomach bleed"], -2, axis=1) & happen(0.5)

    patients = {
        "PatientID": np.arange(1, PATIENTS + 1),
        "Sex": rng.choice(["female", "male"], PATIENTS),
        "BirthYear": born,
    }
    clinics = rng.choice(["North", "East", "South", "West"], PATIENTS)
    dates = {"Clinic": clinics, "EnrolledSince": FIRST_DAY + since, "EnrolledUntil": FIRST_DAY + until}
    pl.DataFrame(patients | dates).write_csv(folder / "patients.csv")
    for table, listing, codes in (
        ("diagnoses", "conditions", catalogue(CONDITIONS, "C", "Chapter")),
        ("prescriptions", "drugs", catalogue(DRUGS, "D", "Class")),
    ):
        codes.write_csv(folder / f"{listing}.csv")
        parts = []
        for code, name, _ in codes.iter_rows():
            who, day = np.nonzero(events[name])
            parts.append(pl.DataFrame({"PatientID": who + 1, "Date": FIRST_DAY + day}).with_columns(Code=pl.lit(code)))
        frame = pl.concat(parts).sort(pl.all())
        if table == "prescriptions":
            frame = frame.rename({"Code": "Drug"}).with_columns(Dose=rng.choice([2.5, 5.0, 10.0, 20.0], len(frame)))
        frame.write_csv(folder / f"{table}.csv")


if __name__ == "__main__":
    main(Path(__file__).parent)
