import pytest
from hypothesis import given
from hypothesis import strategies as st

from askrank.query.conditions import MOST_CONDITIONS, conditions_in
from askrank.query.parsing import parse

# Model-written. After the bar: each condition, with - for unwanted, / between alternatives, and least..most of a count.
WORDINGS = """
a beach with no people | a beach; -people
a beach without people | a beach; -people
beach no people | beach; -people
beach, no people | beach; -people
beach -people | beach; -people
A beach. No people. | A beach; -people
a beach (no people) | a beach; -people
a beach with nobody on it | a beach; -a person
a street with no one around | a street; -a person
a park without anyone in it | a park; -a person
a chair without a cat | a chair; -a cat
a chair w/o a cat | a chair; -a cat
a fork but no person | a fork; -person
a fork and no knife | a fork; -knife
a bus, and there is no car | a bus; -car
a bus where there are no cars | a bus; -cars
a bus, but there isn't a car | a bus; -a car
there is a bed but there aren't any pillows | a bed; -pillows
a kitchen that has no oven | a kitchen; -oven
a kitchen which doesn't have a sink | a kitchen; -a sink
a desk that does not contain a laptop | a desk; -a laptop
a desk not showing a keyboard | a desk; -a keyboard
a dog but not a cat | a dog; -a cat
a dog, not a cat | a dog; -a cat
dogs not cats | dogs; -cats
a bowl without any fruit in it | a bowl; -fruit
a road with no cars in sight | a road; -cars
a road with no cars visible | a road; -cars
a table with no bottle anywhere in the picture | a table; -bottle
a street free of cars | a street; -cars
a room devoid of furniture | a room; -furniture
a sink lacking a mirror | a sink; -a mirror
animals excluding dogs | animals; -dogs
pets except for cats | pets; -cats
a train rather than a bus | a train; -a bus
a pizza, minus the olives | a pizza; -the olives
a field with zero cows | a field; -cows
a lake with not a single boat | a lake; -boat
a mountain with no sign of snow | a mountain; -snow
a street without cars or people | a street; -cars; -people
a street with no cars and no people | a street; -cars; -people
a street with no cars, buses or bikes | a street; -cars; -buses; -bikes
a table with neither a fork nor a knife | a table; -a fork; -a knife
no people, just a beach | a beach; -people
no cars on the street | the street; -cars
no people | -people
show me a couch, I don't want a cat | a couch; -a cat
find photos of a bench with no person | a bench; -person
a man without a helmet riding a bike | a man riding a bike; -a helmet
a dog without a leash runs on the grass | a dog runs on the grass; -a leash
a dog that is not running | a dog; -a dog running
a cat that isn't asleep | a cat; -a cat that is asleep
a car that is not red | a car; -a car that is red
a woman not wearing a hat | a woman; -a woman wearing a hat
a cat not on a sofa | a cat; -a cat on a sofa
a cat or a rabbit, not on a sofa | a cat/a rabbit; -a cat or a rabbit on a sofa
a TV without a dining table | a TV; -a dining table
a bat without a sports ball | a bat; -a sports ball
two dogs and no people | 2..2 dogs; -people
exactly two dogs | 2..2 dogs
precisely 3 cups | 3..3 cups
just one giraffe | 1..1 giraffe
only two zebras | 2..2 zebras
a single sheep | 1..1 sheep
three tennis balls | 3..3 tennis balls
5 motorcycles | 5..5 motorcycles
Four knives | 4..4 knives
two people | 2..2 people
three slices of pizza | 3..3 slices of pizza
a group of four elephants | 4..4 elephants
two cats together | 2..2 cats
there are three buses | 3..3 buses
a photo with two clocks | 2..2 clocks
pictures of 2 wine glasses | 2..2 wine glasses
at least three birds | 3.. birds
three or more kites | 3.. kites
4+ chairs | 4.. chairs
more than two horses | 3.. horses
no fewer than five boats | 5.. boats
at most two cars | 1..2 cars
fewer than three cows | 1..2 cows
a street with no more than two cars | a street; ..2 cars
between two and four apples | 2..4 apples
two or three bananas | 2..3 bananas
exactly two dogs on a beach | dogs on a beach; 2..2 dogs
a table with exactly two cups | a table with cups; 2..2 cups
two cats and a dog | 2..2 cats; a dog
a laptop and a pizza | a laptop; a pizza
both a bed and a chair | a bed; a chair
a cell phone together with a dining table | a cell phone; a dining table
a fork as well as a cake | a fork; a cake
a bus and a bicycle in the same picture | a bus; a bicycle
a photo that has both a cup and a book | a cup; a book
a cup, a fork and a knife | a cup; a fork; a knife
cats and dogs | cats; dogs
a keyboard with a TV | a keyboard with a TV; a keyboard; a TV
a cat or a rabbit | a cat/a rabbit
either a bus or a train | a bus/a train
cats or dogs | cats/dogs
a cow, a sheep or a horse | a cow/a sheep/a horse
a red or blue car | a red car/a blue car
a cat or a dog on a bed | a cat on a bed/a dog on a bed
a child holding a kite or a balloon | a child holding a kite/a child holding a balloon
a street without cars, people and bikes | a street; -cars; -people; -bikes
a street without cars, people, bikes | a street; -cars; -people; -bikes
a table with no laptop and two cups | a table; 2..2 cups; -laptop
a street with no cars and many people | a street; many people; -cars
a park with no children playing | a park; -children playing
a train with no graffiti on the side | a train; -graffiti on the side
a beach without people? | a beach; -people
Beach Without People | beach; -people
a beach with 0 people | a beach; -people
a man who doesn't wear a hat | a man; -a man that does wear a hat
a man reading a book without glasses | a man reading a book; -glasses
a street with no stop sign | a street; -stop sign
at least two cats or dogs | 2.. cats/dogs
fewer than one dog | ..0 dog
two dogs on a sofa | dogs on a sofa; 2..2 dogs
cat and dog | cat; dog
dogs AND cats | dogs; cats
exactly 2 dogs or exactly 3 cats |
a room that is empty except for a chair |
a dog with or without a collar |
a 4-5 star hotel |
a dog running up to two children |
a single bed in a room |
a single engine plane |
a sans serif font |
ground zero memorial |
a no entry road |
forget me not flowers |
f\N{LATIN SMALL LETTER DOTLESS I}ve dogs |
a surfer trying not to fall |
Two people play outdoors |
A guy in shorts is doing a flip or a handstand on the beach |
a man with no shirt |
A man with no shirt is climbing a rock |
a boy without shoes |
a No Parking sign |
a no smoking sign on a wall |
a sign that says no dogs allowed |
a shirt with "not today" on it |
a do not enter sign |
a boat not far from the shore |
not only a dog |
a tree with no leaves |
player no 7 |
Two dogs play in the snow |
two men riding horses |
Two dogs playing |
a 3 year old boy |
a 2 to 3 year old girl |
a two story house |
one way street |
a 1969 Mustang |
a black and white dog |
rock and roll |
a man and a woman sitting on a bench |
a knot on a notebook |
a dog |
Which photo has no people? | -people
"""


def spelled(condition):
    bounds = ["" if bound is None else str(bound) for bound in (condition.at_least, condition.at_most)]
    count = "..".join(bounds) + " " if condition.is_count else ""
    return "-" * (not condition.wanted) + count + "/".join(condition.any_of)


@pytest.mark.parametrize("line", WORDINGS.strip().splitlines())
def test_a_wording(line):
    query, _, expected = (part.strip() for part in line.partition("|"))
    assert "; ".join(map(spelled, conditions_in(parse(query).subject))) == expected


PIECES = [
    "a",
    "the",
    "dog",
    "cats",
    "no",
    "not",
    "without",
    "and",
    "or",
    "with",
    "exactly",
    "two",
    "3",
    "at",
    "least",
    "most",
    "than",
    "fewer",
    "on",
    "is",
    ",",
    "-",
    "(",
    "1",
    "one",
]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map(" ".join) | st.text(max_size=40))
def test_any_text_gives_a_few_sound_conditions(text):
    conditions = conditions_in(text)
    assert len(conditions) <= MOST_CONDITIONS
    assert all(thing == thing.strip() != "" for condition in conditions for thing in condition.any_of)
