"""Random words and sentences."""

import json
import random
import string

ENGLISH = """
a about after again agent all also always an and answer any apple are as ask assistant at back be
because before big blue book box bread brief brown but by call can careful cat city code cold come
concise could current data day degrees did do dog done door down each eco end error every fast file
find first follow for fox friend from function get give go good green had has have he hello help
helpful her here his house how if in instructions into is it its jumps just keep kitchen know last
lazy left light like line list little long look make many may me message milk more most must my
name never new next no not note now number of off office old on one only open or other our out over
people place please plus quick rain read red reminder repeat reply result return right river road
room run said same say see send set she short should small so some stone stop string sun sunny
system take tell test text than that the their them then there these they thing think this three
time to today tool tools tree two under up use user value very want warm was water way we weather
well were what when where which who why will wind with word work world would write yes you your zip
"""
NAMES = "Ada Alice Berlin Bob Cairo Carol Dave Eve Lima London Oslo Paris Rome Tokyo Zürich"
ONSETS = ["", "", "br", "ch", "cl", "gr", "pl", "qu", "sh", "st", "th", *"bcdfghjklmnprstvwxyz"]
VOWELS = ["ai", "ea", "ee", "oo", "ou", "y", *"aeiou" * 3]
CODAS = ["ck", "ll", "nd", "ng", "st", *"dlmnrst", *[""] * 12]
ACCENTS = "àáâãäåçèéêëíîïñóôöøúüßłčšžÉÖ"
# Greek, Cyrillic, dashes and quotes, arrows, kana, Han, Hangul and emoji, all unchanged by NFC.
SCRIPTS = [
    range(0x3B1, 0x3CA),
    range(0x410, 0x450),
    range(0x2010, 0x2027),
    range(0x2190, 0x2200),
    range(0x2600, 0x27C0),
    range(0x3041, 0x3097),
    range(0x30A1, 0x30FB),
    range(0x4E00, 0x9FA6),
    range(0x4E00, 0x9FA6),
    range(0xAC00, 0xD7A4),
    range(0x1F300, 0x1F700),
    range(0x1F600, 0x1F650),
    range(0x1F910, 0x1FA00),
]


class Words(random.Random):
    """Draws from a stock of words that differs with the seed, so that none can be memorised."""

    def __init__(self, seed: int | str) -> None:
        super().__init__(seed)
        self.plain = ENGLISH.split() * 4 + [self.invented() for _ in range(1000)]
        self.mixed = self.plain + [self.odd() for _ in range(900)]

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def length(self, most: int) -> int:
        """From 1 to most, short more often than long."""
        return 1 + int(most * self.random() ** 2)

    def invented(self) -> str:
        if self.chance(0.15):
            return "".join(self.choices(string.ascii_lowercase, k=self.randint(2, 8)))
        syllables = range(self.choice([1, 2, 2, 3]))
        return "".join(self.choice(part) for _ in syllables for part in (ONSETS, VOWELS, CODAS))

    def digits(self, least: int, most: int) -> str:
        return "".join(self.choices(string.digits, k=self.randint(least, most)))

    def odd(self) -> str:
        word = self.choice(self.plain)
        match self.randrange(10):
            case 0:
                return self.digits(1, 6)
            case 1:
                return self.name()
            case 2:
                return word.upper() if self.chance(0.3) else word.capitalize()
            case 3 | 4:
                return word + self.choice(",,,..!?:;")
            case 5:
                return "".join(self.choices(string.printable[:94], k=self.length(6)))
            case 6:
                forms = ['"{}"', "({})", "<{}/>", "{}'s", "{}_", "-{}", "/{}", "{}\n", "{}\n\n"]
                return self.choice(forms).format(word) + self.choice(["", self.invented()])
            case 7:
                cut = self.randint(0, len(word))
                return word[:cut] + self.choice(ACCENTS) + word[cut:]
        return "".join(map(chr, self.choices(self.choice(SCRIPTS), k=self.length(5))))

    def word(self) -> str:
        return self.choice(self.plain)

    def name(self) -> str:
        if self.chance(0.1):
            return self.choice(NAMES.split())
        word = self.word() if self.chance(0.1) else self.invented()
        if self.chance(0.05):
            word += self.choice(ACCENTS) + self.choice(CODAS)
        return word.capitalize() if self.chance(0.8) else word

    def text(self, most: int) -> str:
        stock = self.mixed if self.chance(0.75) else self.plain
        return " ".join(self.choices(stock, k=self.length(most))).strip()

    def sentence(self) -> str:
        stock = self.mixed if self.chance(0.3) else self.plain
        words = " ".join(self.choices(stock, k=self.randint(2, 12))).strip()
        return words[0].upper() + words[1:] + self.choice("......?!")

    def sentences(self, most: int) -> list[str]:
        """Now and then the same few, over and over, as the filler of tests tends to be."""
        count = self.length(most)
        if self.chance(0.15):
            return ([self.sentence() for _ in range(self.length(4))] * count)[:count]
        return [self.sentence() for _ in range(count)]

    def result(self) -> str:
        """What a tool might return."""
        match self.randrange(5):
            case 0:
                return self.digits(1, 6)
            case 1:
                return f"{self.word()}, {self.randint(-20, 45)}{self.choice([' degrees', '°C'])}"
            case 2:
                values = [self.word(), self.randrange(1000), self.chance(0.5)]
                fields = {self.word(): self.choice(values) for _ in range(self.length(3))}
                return json.dumps(fields, separators=self.choice([(",", ":"), (", ", ": ")]))
        return self.text(12)
