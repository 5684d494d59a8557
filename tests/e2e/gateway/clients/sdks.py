"""Runs in a guest. For each line of input it calls both vendors' SDKs, plainly and streamed, and prints the answers."""

import json
import sys

import anthropic
import openai

# Each finds its key and its URL in the environment. A retry would hide a request that failed.
claude = anthropic.Anthropic(max_retries=0)
gpt = openai.OpenAI(max_retries=0)

for line in sys.stdin:
    request = {"model": "mock", "max_tokens": 9, "messages": [{"role": "user", "content": line.strip()}]}
    with claude.messages.stream(**request) as stream:
        streamed = "".join(stream.text_stream)
    answers = [
        claude.messages.create(**request).content[0].text,
        streamed,
        gpt.chat.completions.create(**request).choices[0].message.content,
        "".join(chunk.choices[0].delta.content for chunk in gpt.chat.completions.create(**request, stream=True)),
    ]
    print(json.dumps(answers), flush=True)
