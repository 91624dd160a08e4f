"""Route support messages to a team. The messages are model-written.

python examples/text_classification.py
"""

from loglinear import MaxEnt
from loglinear.features import Characters, Words

MESSAGES = {
    "billing": [
        "I was charged twice this month",
        "Please refund the last payment",
        "The invoice shows the wrong amount",
        "Why did my card get charged again?",
    ],
    "delivery": [
        "My parcel has not arrived",
        "The courier left the box at the wrong door",
        "When will my order be shipped?",
        "Tracking says delivered but there is no parcel",
    ],
    "account": [
        "I forgot my password",
        "I cannot log in since yesterday",
        "How do I change my email address?",
        "Please close my account",
    ],
}


def main():
    texts = [text for some in MESSAGES.values() for text in some]
    teams = [team for team, some in MESSAGES.items() for _ in some]
    # Character n-grams carry what was learned over to misspelt and inflected words.
    model = MaxEnt([Words(ngrams=(1, 2)), Characters(ngrams=(3, 4))]).fit(texts, teams)

    new = ["Can this charge be refunded?", "Still no parcell", "Forgotten pasword"]
    for text, chances in zip(new, model.predict_proba(new), strict=True):
        print(f"{model.classes_[chances.argmax()]:<9} {chances.max():.2f}  {text}")


if __name__ == "__main__":
    main()
