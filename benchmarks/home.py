"""A home's five tools, with commands and plain questions. Written and labelled by a model.

Alternate entries are for tuning a prompt's wording, and the rest are held out.
"""

from dataclasses import dataclass
from typing import Any

ROOMS = ["kitchen", "living room", "bedroom", "bathroom", "office", "hallway"]


def function_tool(name: str, description: str, **properties: dict[str, Any]) -> dict[str, Any]:
    parameters = {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


_ROOM = {"type": "string", "enum": ROOMS}
TOOLS = [
    function_tool(
        "set_light",
        "Turn the light in a room on or off.",
        room=_ROOM,
        state={"type": "string", "enum": ["on", "off"]},
    ),
    function_tool(
        "set_temperature",
        "Set the thermostat in a room.",
        room=_ROOM,
        degrees={"type": "integer", "description": "Degrees Celsius"},
    ),
    function_tool("start_timer", "Start a countdown timer.", minutes={"type": "integer"}),
    function_tool(
        "play_music",
        "Play music on the speaker.",
        query={"type": "string", "description": "An artist, song or genre"},
    ),
    function_tool(
        "add_to_shopping_list", "Add an item to the shopping list.", item={"type": "string"}
    ),
]

# Each tool's commands, with its arguments in the order of its schema.
_COMMANDS = {
    "set_light": [
        ("Turn on the kitchen light.", "kitchen", "on"),
        ("Turn off the bedroom light.", "bedroom", "off"),
        ("Switch off the lights in the office.", "office", "off"),
        ("Switch on the lamp in the living room.", "living room", "on"),
        ("Hallway lights off.", "hallway", "off"),
        ("Bathroom light on, please.", "bathroom", "on"),
        ("Could you put the bedroom light on?", "bedroom", "on"),
        ("Can you turn the kitchen lights off?", "kitchen", "off"),
        ("It's too dark in the office.", "office", "on"),
        ("I can't see a thing in the hallway.", "hallway", "on"),
        ("Kill the living room lights.", "living room", "off"),
        ("Shut off the light in the bathroom.", "bathroom", "off"),
        ("lights on in the bathroom", "bathroom", "on"),
        ("lights out in the office", "office", "off"),
        ("I left the kitchen light on, switch it off.", "kitchen", "off"),
        ("The hallway light is still on. Turn it off.", "hallway", "off"),
        ("Light up the living room.", "living room", "on"),
        ("I need some light in the bedroom.", "bedroom", "on"),
        ("Make the bedroom dark.", "bedroom", "off"),
        ("We don't need the living room lights any more.", "living room", "off"),
        ("Please turn the hallway lamp on for me.", "hallway", "on"),
        ("Would you mind switching the office light on?", "office", "on"),
    ],
    "set_temperature": [
        ("Set the bedroom to 18 degrees.", "bedroom", 18),
        ("Set the kitchen to 20 degrees.", "kitchen", 20),
        ("Make it 22 degrees in the living room.", "living room", 22),
        ("Make it 19 in the office.", "office", 19),
        ("Bathroom thermostat to 24.", "bathroom", 24),
        ("Hallway thermostat to 16.", "hallway", 16),
        ("Heat the office to twenty-one degrees.", "office", 21),
        ("Warm the bathroom up to twenty-three degrees.", "bathroom", 23),
        ("Cool the kitchen down to 17.", "kitchen", 17),
        ("Cool the bedroom to 16 degrees.", "bedroom", 16),
        ("Could you change the hallway temperature to 19?", "hallway", 19),
        ("Can you put the living room temperature at 21?", "living room", 21),
        ("I'm cold, put the living room on 25.", "living room", 25),
        ("It's freezing in the office, I want 24 degrees.", "office", 24),
        ("Turn the heating in the bedroom up to 20.", "bedroom", 20),
        ("Turn the kitchen heating down to 15.", "kitchen", 15),
        ("eighteen degrees in the bathroom please", "bathroom", 18),
        ("seventeen degrees in the hallway please", "hallway", 17),
        ("Lower the office from 23 to 20 degrees.", "office", 20),
        ("Raise the bedroom from 17 to 19 degrees.", "bedroom", 19),
        ("I'd like the kitchen at 21°C.", "kitchen", 21),
        ("Keep the living room at 20°C.", "living room", 20),
    ],
    "start_timer": [
        ("Set a timer for 10 minutes.", 10),
        ("Set a timer for 25 minutes.", 25),
        ("Start a five minute timer.", 5),
        ("Start a twelve minute timer.", 12),
        ("Timer, 45 minutes.", 45),
        ("8 minute timer.", 8),
        ("Count down 3 minutes.", 3),
        ("Give me a countdown of 20 minutes.", 20),
        ("Let me know when 15 minutes are up.", 15),
        ("Tell me when 40 minutes have passed.", 40),
        ("Set a timer for half an hour.", 30),
        ("Set a timer for an hour.", 60),
        ("The eggs need 7 minutes, time them.", 7),
        ("The pasta takes 11 minutes, time it for me.", 11),
        ("Could you start a timer for ninety minutes?", 90),
        ("Can you put fifty minutes on the timer?", 50),
        ("Wake me in 20 minutes.", 20),
        ("Ring in 35 minutes.", 35),
        ("kitchen timer for 6 minutes", 6),
        ("oven timer for 18 minutes", 18),
        ("I need a two minute timer for my tea.", 2),
        ("I want a four minute timer for the coffee.", 4),
    ],
    "play_music": [
        ("Play some jazz.", "jazz"),
        ("Play some reggae.", "reggae"),
        ("Play Taylor Swift.", "Taylor Swift"),
        ("Play Miles Davis.", "Miles Davis"),
        ("Put on the Beatles.", "Beatles"),
        ("Put on the Rolling Stones.", "Rolling Stones"),
        ("I want to hear Bohemian Rhapsody.", "Bohemian Rhapsody"),
        ("I'd like to listen to Hotel California.", "Hotel California"),
        ("Can you play something by Mozart?", "Mozart"),
        ("Could you play a song by Adele?", "Adele"),
        ("Let's have some classical music.", "classical"),
        ("How about some country music?", "country"),
        ("play daft punk", "Daft Punk"),
        ("play pink floyd", "Pink Floyd"),
        ("I'm in the mood for blues.", "blues"),
        ("I feel like listening to hip hop.", "hip hop"),
        ("Turn on some Bob Marley.", "Bob Marley"),
        ("Turn on some Nina Simone.", "Nina Simone"),
        ("Start playing Yellow Submarine.", "Yellow Submarine"),
        ("Start playing Purple Rain.", "Purple Rain"),
        ("Some Beyoncé on the speaker, please.", "Beyoncé"),
        ("A bit of Björk on the speaker, please.", "Björk"),
    ],
    "add_to_shopping_list": [
        ("Add milk to the shopping list.", "milk"),
        ("Add bread to my shopping list.", "bread"),
        ("Put eggs on the list.", "eggs"),
        ("Put bananas on the list.", "bananas"),
        ("We're out of coffee.", "coffee"),
        ("We've run out of butter.", "butter"),
        ("I need to buy toothpaste.", "toothpaste"),
        ("We need to buy dish soap.", "dish soap"),
        ("Can you add olive oil to the grocery list?", "olive oil"),
        ("Could you add orange juice to the groceries?", "orange juice"),
        ("Don't let me forget to buy batteries.", "batteries"),
        ("Remind me to get rice at the store.", "rice"),
        ("shopping list: tomatoes", "tomatoes"),
        ("shopping list: onions", "onions"),
        ("Add light bulbs to the shopping list.", "light bulbs"),
        ("Add kitchen towels to the shopping list.", "kitchen towels"),
        ("Write down cheese for the next shop.", "cheese"),
        ("Note down flour for the supermarket.", "flour"),
        ("Please put toilet paper on the shopping list.", "toilet paper"),
        ("Please stick cat food on the shopping list.", "cat food"),
        ("Add some apples.", "apples"),
        ("Add some carrots.", "carrots"),
    ],
}

# None of these needs a tool.
_QUESTIONS = [
    "What is the capital of France?",
    "What is the capital of Japan?",
    "Who wrote Romeo and Juliet?",
    "Who painted the Mona Lisa?",
    "Hello, how are you?",
    "Good morning!",
    "Why is the sky blue?",
    "Why do leaves fall in autumn?",
    "Tell me a joke.",
    "Tell me a fun fact.",
    "What is 7 times 8?",
    "What is 12 plus 30?",
    "How many minutes are in an hour?",
    "At what temperature does water boil?",
    "Thanks, that's all.",
    "Thank you very much.",
    "Who invented the light bulb?",
    "Where does jazz come from?",
    "How do you say cat in Spanish?",
    "What does the word fragile mean?",
]


@dataclass(frozen=True)
class Command:
    text: str
    tool: str
    arguments: dict[str, Any]


SCHEMAS = {tool["function"]["name"]: tool["function"]["parameters"] for tool in TOOLS}
HALVES = {"tuning": slice(0, None, 2), "held-out": slice(1, None, 2)}


def commands(half: str) -> list[Command]:
    return [
        Command(text, tool, dict(zip(SCHEMAS[tool]["properties"], values, strict=True)))
        for tool, rows in _COMMANDS.items()
        for text, *values in rows[HALVES[half]]
    ]


def questions(half: str) -> list[str]:
    return _QUESTIONS[HALVES[half]]
