"""Of two processors that both take a partition for theirs, one sends."""

from pombo_processors.deliver.claims import Claims


def assigned(partitions, at):
    claims = Claims()
    claims.assign(partitions, at)
    return claims


def talk(older, newer, now, skew=10**6):
    """The newer one's clock reads `skew` more."""
    for claim in (older.to_tell(now), newer.to_tell(now + skew)):
        if claim:
            older.hear(claim, now)
            newer.hear(claim, now + skew)
    return older.owned(now), newer.owned(now + skew)


def test_the_older_claim_gives_way_for_as_long_as_the_newer_is_heard():
    older, newer = assigned({0, 1, 999}, at=0), assigned({1, 2, 999}, at=10**6 + 100)
    for second in range(100, 200):
        assert talk(older, newer, second) == ({0}, {1, 2, 999})
    assert older.owned(210) == {0, 1, 999}


def test_a_new_assignment_holds_at_once():
    older, newer = assigned({0}, at=0), assigned({0}, at=10**6 + 100)
    talk(older, newer, 100)
    older.assign({0}, 101)
    assert talk(older, newer, 101) == ({0}, set())


def test_processors_that_agree_fall_silent():
    older, newer = assigned({0}, at=0), assigned({1}, at=10**6)
    for second in range(30):
        assert talk(older, newer, second) == ({0}, {1})
    assert (older.to_tell(30), newer.to_tell(10**6 + 30)) == (None, None)


def test_one_that_could_not_listen_learns_of_the_newer_claim_by_telling_its_own():
    older, newer = assigned({0}, at=0), assigned({0}, at=10**6 + 100)
    assert talk(older, newer, 500) == ({0}, {0})
    older.doubt(500)
    talk(older, newer, 501)
    assert talk(older, newer, 502) == (set(), {0})
