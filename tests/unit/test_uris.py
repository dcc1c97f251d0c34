"""`ce_source` is a URI reference, whatever the source."""

from urllib.parse import unquote

import pytest

from pombo.model.uris import uri_reference


@pytest.mark.parametrize(
    "name", ["billing", "source:shop", "a/b:c", "urn:a:b", "https://u@[::1]:80/a?b=c#d", "50%25", "//host"]
)
def test_a_reference_stays_as_it_is(name):
    assert uri_reference(name) == name


@pytest.mark.parametrize(
    "name", ["my shop", "ação", "100%", "1:a", "a#b#c", "a[0]", "//host:port", '"<x>"', "a b%20c", "a\\b"]
)
def test_any_other_name_is_encoded_without_loss(name):
    encoded = uri_reference(name)
    assert encoded != name and unquote(encoded) == name and uri_reference(encoded) == encoded
