"""How near the guessed readings of Latin words are to their known Sinhala spellings. Needs babel.

Names of countries, cities and languages are Unicode CLDR's. The two lists here are model-labelled.
"""

import re

from babel import Locale
from rapidfuzz.distance import Levenshtein

from sinhala_assets.listen.phonemes import listener_phonemes
from sinhala_assets.text.english import in_sinhala, is_english

LOANWORDS = """
television ටෙලිවිෂන් internet ඉන්ටර්නෙට් cricket ක්‍රිකට් ticket ටිකට් camera කැමරා chocolate චොකලට් film ෆිල්ම්
mobile මොබයිල් password පාස්වර්ඩ් laptop ලැප්ටොප් printer ප්‍රින්ටර් battery බැටරි petrol පෙට්‍රල් diesel ඩීසල්
plastic ප්ලාස්ටික් virus වයිරස් vitamin විටමින් protein ප්‍රෝටීන් oxygen ඔක්සිජන් carbon කාබන් bus බස් cake කේක්
club ක්ලබ් tennis ටෙනිස් rugby රග්බි guitar ගිටාර් piano පියානෝ studio ස්ටූඩියෝ digital ඩිජිටල් engine එන්ජින්
Apple ඇපල් Samsung සැම්සුන්ග් Toyota ටොයෝටා Amazon ඇමසන් Windows වින්ඩෝස් Android ඇන්ඩ්‍රොයිඩ් Obama ඔබාමා
Shakespeare ෂේක්ස්පියර් Einstein අයින්ස්ටයින් Oxford ඔක්ස්ෆර්ඩ්
"""
NAMES = """
Nimal නිමල් Sunil සුනිල් Kamala කමලා Chaminda චමින්ද Mahela මහේල Lasith ලසිත් Malinga මාලිංග Anura අනුර Ranil රනිල්
Sajith සජිත් Harini හරිනි Chandrika චන්ද්‍රිකා Sanath සනත් Jayasuriya ජයසූරිය Ranatunga රණතුංග Premadasa ප්‍රේමදාස
Bandara බණ්ඩාර Herath හේරත් Fonseka ෆොන්සේකා Gunasekara ගුණසේකර Senanayake සේනානායක Weerasinghe වීරසිංහ
Pathirana පතිරණ Liyanage ලියනගේ Amarasuriya අමරසූරිය Matara මාතර Kalutara කළුතර Kurunegala කුරුණෑගල Badulla බදුල්ල
Anuradhapura අනුරාධපුර Polonnaruwa පොළොන්නරුව Dambulla දඹුල්ල Sigiriya සීගිරිය Moratuwa මොරටුව Panadura පානදුර
Maharagama මහරගම Hambantota හම්බන්තොට Peradeniya පේරාදෙණිය Kelaniya කැලණිය Hikkaduwa හික්කඩුව
"""
SHORT = str.maketrans("ආඈඊඌඒඕ", "අඇඉඋඑඔ")


def from_cldr() -> dict[str, str]:
    """Only names of one word in both languages. Some are translations, such as Egypt, and count as errors."""
    english, sinhala = Locale("en"), Locale("si")
    pairs = [
        (own[code], other[code])
        for own, other in ((english.territories, sinhala.territories), (english.languages, sinhala.languages))
        for code in own
        if code in other
    ]
    pairs += [(zone.rpartition("/")[2], names.get("city", "")) for zone, names in sinhala.time_zones.items()]
    return {
        word: said
        for word, said in pairs
        if re.fullmatch("[A-Za-z]+ [\u0d80-\u0dff\u200d]+", f"{word} {said}")
    }


def main() -> None:
    cldr = from_cldr()
    lists = {
        "CLDR names in the dictionary": {word: said for word, said in cldr.items() if is_english(word)},
        "other CLDR names, by letter rules": {
            word: said for word, said in cldr.items() if not is_english(word)
        },
        "loanwords and brands, model-labelled": dict(zip(*[iter(LOANWORDS.split())] * 2, strict=True)),
        "Sinhala names and places, model-labelled": dict(zip(*[iter(NAMES.split())] * 2, strict=True)),
    }
    print("| words | count | exact | phonemes wrong | without vowel length |\n|---|---|---|---|---|")
    for name, known in lists.items():
        pairs = [
            (listener_phonemes(in_sinhala(word)), listener_phonemes(said)) for word, said in known.items()
        ]
        total, exact = sum(len(right) for _, right in pairs), sum(ours == right for ours, right in pairs)
        wrong, coarse = (
            sum(Levenshtein.distance(ours.translate(table), right.translate(table)) for ours, right in pairs)
            / total
            for table in ({}, SHORT)
        )
        print(f"| {name} | {len(pairs)} | {exact / len(pairs):.0%} | {wrong:.0%} | {coarse:.0%} |")


if __name__ == "__main__":
    main()
