"""A template is run once for many conversations only where their contents cannot matter."""

import pytest
import tokmill

from tests.support.cached_renderings import share_from_the_cache
from tests.support.conversations import assistant, user

pytest.importorskip("transformers")

from tests.support.chat_models import CHATML, SPECIALS

COPIES = [
    "{{ c }}",
    "{{ c | trim }}",
    "{{ c.lstrip('\n').rstrip() }}",
    "{{ c.lstrip('\n').lstrip(' ') }}",
    "{{ (' > ' ~ c) | trim }}",
    "{{ c.split('SECRET')[-1] if 'SECRET' in c else c }}{{ c }}",
    "{{ c }}{% if c.startswith(('SECRET', '/no_think')) or c == 'Word Word' %}!{% endif %}",
    "{% if c is string and c | length > 0 and c != '' %}{{ c | string }}{% endif %}",
    "{% macro w(text) %}({{ text }}){% endmacro %}{{ w(m.get('content', '')) }}",
    "{{ messages | selectattr('role', 'eq', 'user') | list | length }}{{ [c] | join }}",
]
READS = [
    "{{ c | length }}",
    "{{ c | length > 3 }}",
    "{{ 3 < c | length }}",
    "{{ (c | length) + 1 }}",
    "{{ c[0] }}",
    "{{ c[:2] }}",
    "{{ c | first }}",
    "{{ (c | length)['real'] }}",
    "{{ '{_x:.2}'.format(_x=c) }}",
    "{{ (m.keys() - [c]) | length }}",
    "{{ m.items().isdisjoint([('content', 'a')]) }}",
    "{{ c | upper }}",
    "{{ c.lower() }}",
    "{{ c['lower']() }}",
    "{{ c | tojson }}",
    "{{ m }}",
    "{{ [c] | string | length }}",
    "{{ ('' | safe) + c }}",
    "{{ '%.2s' % c }}",
    "{{ '{:.2}'.format(c) }}",
    "{{ c in 'a Word 0' }}",
    "{{ c in ['a', '0'] }}",
    "{{ '0' in [c] }}",
    "{{ c < 'b' }}",
    "{{ 'A' < c < 'b' }}",
    "{{ 'a' == c }}",
    "{{ '>a' in ('>' ~ c) }}",
    "{{ c is lower }}",
    "{{ c.strip('a') }}",
    "{{ c.split() | length }}",
    "{{ c.startswith('a', 1) }}",
    "{{ m == messages[-1] }}",
    "{{ {'a': 1}[c] }}",
    "{{ {'a': 1}.get(c) }}",
    "{{ {c: 1, 'a': 2} | length }}",
    "{{ ['a', c].count('a') }}",
    "{{ messages | map(attribute='content') | map('wordcount') | list }}",
    "{{ messages | selectattr('content', 'eq', 'a') | list | length }}",
    "{{ messages | map(attribute='content') | unique | list | length }}",
    "{% for character in c %}.{% endfor %}",
    "{% filter upper %}{{ c }}{% endfilter %}",
    "{{ strftime_now('%Y') }}",
]


def template_with(expression):
    return CHATML.replace("{{ m.content }}", "{% set c = m.content %}" + expression)


@pytest.mark.parametrize("expression", COPIES)
def test_a_template_that_copies_contents_runs_once(enc, monkeypatch, expression):
    model = enc.with_special_tokens(SPECIALS)
    assert share_from_the_cache(model, template_with(expression), monkeypatch) > 0.1


@pytest.mark.parametrize("expression", READS)
def test_a_template_that_reads_contents_runs_each_time(enc, monkeypatch, expression):
    model, template = enc.with_special_tokens(SPECIALS), template_with("{{ c }}" + expression)
    assert share_from_the_cache(model, template, monkeypatch, count=12) == 0


@pytest.mark.parametrize("ending", ["\n", "<b>"])
def test_an_answer_may_begin_as_the_generation_prompt_ends(enc, monkeypatch, ending):
    template = CHATML.replace("assistant\n", "assistant\n{{ " + repr(ending) + " }}")
    assert (
        share_from_the_cache(enc.with_special_tokens(SPECIALS), template, monkeypatch, count=300)
        > 0
    )


def test_true_and_1_are_different_settings(enc, tmp_path):
    template = "{{ level }}" + CHATML
    model, chat = enc.with_special_tokens(SPECIALS), [user("Hi"), assistant("Hello")]
    records = [{"messages": chat, "chat_template_kwargs": {"level": each}} for each in (True, 1)]
    store = tokmill.prepare_from_iterator(records, tmp_path, encoding=model, chat_template=template)
    assert [model.decode(store.document(n)[:1]) for n in (0, 1)] == ["True", "1"]
