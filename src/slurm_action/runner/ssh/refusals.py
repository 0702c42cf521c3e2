"""Why a login was refused, from what ssh said. No later try would do better."""

from __future__ import annotations

import re
import time

from .keys import Certificate, date

KEEP_BASH = "Write `[[ $- != *i* ]] || exec zsh` in the profile, so that only an interactive login does that."
_BY_SIGN = {
    "REVOKED HOST KEY": "The host key of {host} is marked as revoked. Ask the site for the new one.",
    "IDENTIFICATION HAS CHANGED|host key for .* has changed": (
        "The host key of {host} has changed. Confirm the new one with the site, "
        "and put it in ssh-known-hosts."
    ),
    "Host key verification failed": (
        "The host key of {host} is unknown. Put the line that ssh-keyscan prints for it in ssh-known-hosts, "
        "once you have checked its fingerprint."
    ),
    "Bad configuration option|Bad owner or permissions|Bad port": "ssh cannot use its settings for {host}.",
    "Unable to negotiate with": (
        "{host} and this runner's ssh have no algorithm in common. Allow one that it offers in the runner's "
        "SSH config."
    ),
    "Too many authentication failures": (
        "{host} hung up after too many tries, before it had accepted a key. Check the user. If the runner's "
        "agent holds many keys, give the right one as ssh-key."
    ),
    "open failed: administratively prohibited": (
        "The bastion does not pass connections on to {host}. Check ssh-jump, or ask the site to allow it."
    ),
    r"(?m)^Your account has expired": "The account on {host} has expired. Ask the site to renew it.",
}


def of_the_host(said: str, host: str) -> str:
    """Those that any key would have met. Empty for a connection that merely failed."""
    return next((text.format(host=host) for sign, text in _BY_SIGN.items() if re.search(sign, said)), "")


def methods_left(said: str) -> list[str]:
    """The ways of logging in that the host would still have taken. Empty unless it denied the login."""
    found = re.search(r"Permission denied \(([^()]+)\)\.\s*$", said, re.MULTILINE)
    return found[1].split(",") if found else []


def of_the_user(host: str, methods: list[str], has_key: bool, certificate: Certificate | None) -> str:
    """`has_key` is about ssh-key. The certificate is the one there, or else the runner's own."""
    if all(each.startswith("gssapi") for each in methods):
        return f"{host} takes only Kerberos. Get a ticket on the runner with kinit, and leave ssh-key out."
    if "publickey" not in methods:  # the key was accepted, or none was asked for
        return (
            f"{host} asks for a second factor or a password, which a workflow cannot give. Log in on the "
            "runner with a shared connection (ControlMaster), leave that open, and leave ssh-key out."
        )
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
