"""Slides that look alike and differ in their small print, each with a question that only it answers."""

from PIL import Image, ImageDraw, ImageFont

PAGES = [
    ("Finance", "Revenue in Q3 was 4.2 million dollars.", "Which slide shows Q3 revenue?"),
    ("Finance", "Travel costs fell by a fifth in spring.", "How much did we save on travel?"),
    ("Finance", "The bank loan is due in March.", "When do we have to repay the loan?"),
    ("Finance", "Our auditor will visit on Monday.", "When is the audit?"),
    ("People", "We hired nine engineers this year.", "How many engineers joined the company?"),
    ("People", "Parental leave now lasts twenty weeks.", "How long is the leave for new parents?"),
    ("People", "The summer party is at the harbour.", "Where will the party take place?"),
    ("People", "Lunch is served from noon until two.", "What time can I get lunch?"),
    ("Product", "The battery lasts for eleven hours.", "What is the battery life?"),
    ("Product", "The warranty covers three years.", "How long is the warranty?"),
    ("Product", "It comes in silver, black and green.", "Which colours are available?"),
    ("Product", "Shipping to Canada starts in June.", "When can customers in Canada order it?"),
]


def render_pages(folder):
    """Returns each question with its page's file name."""
    folder.mkdir(exist_ok=True)
    for number, (title, fact, _) in enumerate(PAGES):
        page = Image.new("RGB", (1280, 960), "white")
        draw = ImageDraw.Draw(page)
        draw.rectangle((0, 0, 1280, 170), "#23406e")
        draw.text((70, 45), f"{title} update", "white", ImageFont.load_default(72))
        lines = ["Notes from the monthly meeting", fact, "Next steps will follow by mail."]
        draw.multiline_text((90, 280), "\n".join(lines), "black", ImageFont.load_default(18), spacing=14)
        page.save(folder / f"page{number}.png")
    return {question: f"page{number}.png" for number, (_, _, question) in enumerate(PAGES)}
