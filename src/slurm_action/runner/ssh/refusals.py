"""Why a login was refused, from what ssh said. No later try would do better."""

from __future__ import annotations

import re
import time

from .keys import Certificate, date

KEEP_BASH = "Write `[[ $- != *i* ]] || exec zsh` in the profile, so that only an interactive login does that."
_BY_LINE = {
    "@ +WARNING: REVOKED HOST KEY": "The host key of {host} is marked as revoked. Get the site's new one.",
    r"(\w+ h|H)ost key for \S+ has changed and you": (
        "The host key of {host} has changed. Confirm the new one with the site, "
        "and put it in ssh-known-hosts."
    ),
    r"Host key verification failed\.$": (
        "The host key of {host} is unknown. Put the line that ssh-keyscan prints for it in ssh-known-hosts, "
        "once you have checked its fingerprint."
    ),
    r".* line \d+: Bad (configuration option|port)|Bad owner or permissions on /|Bad port '": (
        "ssh cannot use its settings for {host}."
    ),
    r"Unable to negotiate with \S+ port \d+: no matching": (
        "{host} and this runner's ssh have no algorithm in common. Allow one that it offers in the runner's "
        "SSH config."
    ),
    r"Received disconnect from \S+ port \d+:2: Too many authentication failures": (
        "{host} hung up after too many tries, before it had accepted a key. Check the user. If the runner's "
        "agent holds many keys, give the right one as ssh-key."
    ),
    r"channel \d+: open failed: administratively prohibited": (
        "The bastion does not pass connections on to {host}. Check ssh-jump, or ask the site to allow it."
    ),
    "Your account has expired; please": "The account on {host} has expired. Ask the site to renew it.",
}
"""Each is the start of a line, since a site's banner is printed too, and may speak of these errors."""


def of_the_host(said: str, host: str) -> str:
    """Those that any key would have met. Empty for a connection that merely failed."""
    found = [text for line, text in _BY_LINE.items() if re.search(f"(?m)^(?:{line})", said)]
    return found[0].format(host=host) if found else ""


def methods_left(said: str) -> list[str]:
    """The ways of logging in that the host would still have taken. Empty unless it denied the login."""
    found = re.search(r"(?m)^(?:\S+: )?Permission denied \(([^()]+)\)\.$", said)
    return found[1].split(",") if found else []


def of_the_user(
    host: str, methods: list[str], has_key: bool, certificate: Certificate | None, can_share: bool
) -> str:
    """`has_key` is about ssh-key. The certificate is the one there, or else the runner's own.

    `can_share` says that the runner's SSH config has a ControlPath for the host.
    """
    if all(each.startswith("gssapi") for each in methods):
        return f"{host} takes only Kerberos. Get a ticket on the runner with kinit, and leave ssh-key out."
    reopen = "No shared connection to it is open. Log in once as the runner's user, and run the job again."
    if "publickey" not in methods:  # the key was accepted, or none was asked for
        if has_key:
            fix = "Leave ssh-key out. The action then uses your open shared connection (ControlMaster)."
        elif can_share:
            fix = reopen
        else:
            fix = (
                "Give this host a ControlMaster in the runner's SSH config, log in once, and leave that open."
            )
        return f"{host} asks for a second factor or a password, which a workflow cannot give. {fix}"
    where = "in ssh-key" if has_key else "of the runner"
    if certificate and certificate.ends <= time.time():
        return expired(certificate, where)
    if certificate and certificate.starts > time.time():
        return f"The certificate {where} is not valid before {date(certificate.starts)}. Wait until then."
    if certificate:
        return (
            f"{host} refused the certificate {where}, which is for {', '.join(certificate.users)}. Check the "
            "user in ssh-host, that this site has signed it, and that it allows the runner's address."
        )
    if has_key:
        return (
            f"{host} refused the key. Check the user, and that the key's public half is in authorized_keys "
            "there. If the site issues certificates, put the certificate in ssh-key, after the key."
        )
    if can_share:
        return f"{host} refused the runner's own keys, and ssh-key is empty. {reopen}"
    return (
        f"{host} refused the runner's own keys, and ssh-key is empty. Check the user, and that the secret is "
        "set. GitHub gives a fork's pull request no secrets."
    )


def expired(certificate: Certificate, where: str) -> str:
    return f"The certificate {where} expired on {date(certificate.ends)}. Get a new one from the site."


def of_the_session(said: str, host: str) -> str:
    """The login was accepted, and then bash did not run our script."""
    if "Password change required" in said:
        return f"The password on {host} has expired. Log in there once, and change it."
    if "account is currently not available" in said:
        return f"The account on {host} has no login shell. Ask the site for one."
    return (
        f"{host} did not run the action's command. That user's login profile starts another shell or exits, "
        f"or the key has a forced command. {KEEP_BASH}"
    )
