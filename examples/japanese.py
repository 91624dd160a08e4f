"""Cut Japanese text into words and tag them, with the help of a word list.

    python examples/japanese.py WORDS TRAIN.conllu [--test TEST.conllu] [--cut TEXT] [--save MODEL]

WORDS is a file with a word on each line, and any kinds after tabs. Or it is a folder of MeCab's CSV
files in EUC-JP, such as /usr/share/mecab/dic/ipadic from Debian's `mecab-ipadic`.
"""

import argparse
import csv
import gzip
from pathlib import Path

from loglinear import Segmenter
from loglinear.features import Lexicon


def read_words(path):
    if path.is_file():
        return Lexicon.from_file(path)
    kinds = {}
    for table in sorted(path.glob("*.csv")):
        with table.open(encoding="euc-jp", newline="") as file:
            for word, _, _, _, part_of_speech, detail, *_ in csv.reader(file):
                kinds.setdefault(word, set()).add(f"{part_of_speech}-{detail}")
    if not kinds:
        raise SystemExit(f"{path} is neither a word list nor a folder of CSV files")
    return Lexicon(kinds)


def read_treebank(path):
    """Each sentence without spaces, and its words as (start, stop, UPOS)."""
    X, y = [], []
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
        for cells in (line.split("\t") for line in file):
            if cells[0] == "1":
                X.append("")
                y.append([])
            if cells[0].isdigit():
                y[-1].append((len(X[-1]), len(X[-1]) + len(cells[1]), cells[3]))
                X[-1] += cells[1]
    return X, y


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("words", "train", "--test", "--save"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--cut", default="")
    options = parser.parse_args()

    model = Segmenter(arcs=read_words(options.words)).fit(*read_treebank(options.train))
    if options.save:
        model.save(options.save)
    if options.test:
        X, y = read_treebank(options.test)
        any_tag = [[(start, stop, None) for start, stop, _ in words] for words in y]
        print(f"word F1: {model.score(X, any_tag):.4f}; with tags: {model.score(X, y):.4f}")
    for text in options.cut.split():
        print(*(f"{text[start:stop]}/{tag}" for start, stop, tag in model.predict([text])[0]))


if __name__ == "__main__":
    main()
