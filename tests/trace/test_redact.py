import pytest

from askrank.trace.redact import redactor


@pytest.mark.parametrize(
    "text",
    [
        "Cannot reach 'http://me:p@SECRET@example.org:8000/v1'.",
        "s3://bucket/a.jpg?X-Amz-Credential=SECRET&x=SECRET",
        "https://example.org/#access=SECRET",
        "No reply from /v1/chat?api_key=SECRET",
        "Authorization: Bearer SECRET0123456789abc",
        "Incorrect key: sk-proj-SECRET" + "x" * 40,
        "hf_SECRET" + "x" * 28,
    ],
)
def test_secrets_go(text):
    assert "SECRET" not in redactor()(text)


@pytest.mark.parametrize(
    "text",
    [
        "Does it show https://example.org/a? Answer yes or no.",
        "ollama:qwen2.5vl@5ced39df",
        "/photos/what?/desk-With-a-lamp-and-a-very-long-name-indeed.jpg",
        "a true story",
    ],
)
def test_ordinary_words_stay(text, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "true")
    monkeypatch.setenv("HF_TOKEN_PATH", "/photos/what")
    assert redactor()(text) == text


@pytest.mark.parametrize(
    "start", ["https://example.org/a?id=", "data:image/png;base64,", "bad: data:image/png;base64,"]
)
def test_shortened_ids_stay_apart(start):
    one, other, again = (redactor()(start + "A" * 5000 + end) for end in "121")
    assert one == again != other
    assert len(one) < 60
