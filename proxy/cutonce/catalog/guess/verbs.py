"""English verbs, grouped by their effect. These are words, never the names of particular tools."""

import re
from enum import IntEnum

from cutonce.values.text import words_in


class Effect(IntEnum):
    READS = 0
    UNCLEAR = 1
    """`convert` reads a time and changes a sales lead."""
    ADDS = 2
    CHANGES = 3
    """Loses what was there, unless the server says that it does not."""
    FINAL = 4
    """Removes, sends, spends or runs something, whatever the server says."""


# For each effect: the words that are only ever verbs, then those that also name things, as in `get_commit`.
_WORDS = {
    Effect.READS: (
        """get fetch retrieve describe show find lookup look inspect explain browse compare calculate compute
        analyze analyse summarize summarise enumerate discover detect identify predict suggest recommend
        determine exists whoami grep ls cat geocode is has think""",
        "list search read view query check count scan diff preview estimate validate peek ping forecast echo",
    ),
    Effect.UNCLEAR: (
        """convert resolve generate verify select perform take parse extract render translate simulate ask
        scrape crawl wait navigate obtain""",
        "open load export download test capture watch process call request use make build",
    ),
    Effect.ADDS: (
        "create add append insert prepend mkdir attach annotate subscribe enroll react",
        "new duplicate fork clone star pin follow bookmark draft",
    ),
    Effect.CHANGES: (
        """edit modify alter write rewrite upsert put rename move mv cp assign enable disable activate deactivate
        toggle mark save adjust increment incr decrement decr configure manage mutate apply connect disconnect
        register join mute hide suspend pause resume accept acknowledge ack dismiss ensure initialize init
        allocate acquire reserve renew extend resize reorder shuffle fill submit attest associate
        dissociate provision authorize authenticate sign migrate optimize rebuild remember raise
        increase decrease decline snooze seed populate ingest amend bind logout logoff signout log-out log-off
        sign-out""",
        """update set change patch commit checkout switch close lock link tag label store upload import install
        sync refresh copy archive scale start launch schedule share fix repair upgrade downgrade complete login
        setup stash pull grant claim record log index format vote rate backup leave""",
    ),
    Effect.FINAL: (
        """delete del remove rm rmdir unlink destroy purge erase wipe truncate overwrite replace clear flush prune
        cleanup kill terminate revoke uninstall evict expire discard forget pop dequeue enqueue consume cancel
        abort revert restore rollback rebase squash rotate reboot shutdown kick drain nuke shred redact
        anonymize invalidate vacuum void execute exec eval evaluate invoke send publish broadcast
        pay buy sell withdraw approve reject promote demote restart reset finalize retire spawn
        poweroff teardown power-off power-down power-cycle shut-down tear-down""",
        """drop run trigger dispatch deploy merge push post reply forward release transfer charge refund stop
        ban invite notify block clean trash empty trim place book swap burn mint redeem retry click press tweet
        receive""",
    ),
}
_EFFECTS = {word: effect for effect, lists in _WORDS.items() for text in lists for word in text.split()}
_NOUNS_TOO = frozenset(word for _, text in _WORDS.values() for word in text.split())


FACTS = frozenset(
    """status info information details stats statistics history logs metrics health version summary overview
    schema metadata help usage tree docs documentation""".split()
)
"""A name that has no verb and ends in one of these words asks for information."""

OUTWARD = frozenset(
    """payment payout refund charge transfer transaction withdrawal order trade purchase message email mail sms
    tweet notification invitation deployment dispatch execution run bet bid call""".split()
)
"""To create one of these is to send, spend or run something."""

BILLED = frozenset(
    """instance server vm machine droplet cluster node pool volume disk balancer lb gateway addon dyno warehouse
    sandbox reservation booking seat license licence subscription campaign ad shipment pipeline build
    job""".split()
)
"""One of these costs money, or starts work, from the moment that it is made."""

GROWING = frozenset("provision allocate reserve renew extend resize scale upgrade launch start".split())
"""Like a verb that adds, these can raise a bill."""

_PHRASAL = re.compile(
    r"\b(?:check (?:in|out|off)|(?:log|sign) (?:in|out|off|up)|turn (?:on|off)|opt (?:in|out)"
    r"|power (?:on|off|down|cycle)|(?:shut|tear) down)\b"
)


def words(name: str) -> list[str]:
    """The words of a name in any casing. `check_in` is one word, as it means something else than `check`."""
    return _PHRASAL.sub(lambda found: found[0].replace(" ", "-"), " ".join(words_in(name))).split()


def effect(word: str) -> Effect | None:
    if word in _EFFECTS:
        return _EFFECTS[word]
    if "-" in word:
        return Effect.CHANGES
    if word[:2] in ("un", "re", "de") and (stem := _EFFECTS.get(word[2:])):
        return max(stem, Effect.CHANGES)
    return None


def is_also_noun(word: str) -> bool:
    return word in _NOUNS_TOO or ("-" in word and word not in _EFFECTS)


def infinitive(word: str) -> str:
    """`delete` for `deletes`. Any other word comes back as it is."""
    forms = (word, word.removesuffix("s"), word.removesuffix("es"), re.sub("ies$", "y", word))
    return next((form for form in forms if effect(form) is not None), word)
