"""Writes a seeded sample of WordNet's glosses: `python glosses.py wordnet.csv`.

benches/prepare.py makes wordnet.csv, whose topics are the numbers of WordNet's lexicographer files.
"""

import sys
from pathlib import Path

import pandas as pd

TOPICS = {5: "animal", 8: "body", 13: "food", 15: "location", 20: "plant", 27: "substance"}
ROWS = 2400

if __name__ == "__main__":
    table = pd.read_csv(sys.argv[1], keep_default_na=False)
    table = table[table["topic"].isin(TOPICS)].sample(ROWS, random_state=0)
    table["topic"] = table["topic"].map(TOPICS)
    table.to_csv(Path(__file__).with_name("glosses.csv"), index=False)
