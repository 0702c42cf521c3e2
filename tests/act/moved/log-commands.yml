# patterns: add-mask, group, warning, outputs
# shows: logging in with ***
# shows: no newline
on: push
jobs:
  ci:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v7
      - id: login
        run: |
          token=$(echo 4321-nekot | rev)
          echo "::add-mask::$token"
          echo "TOKEN=$token" >>"$GITHUB_ENV"
          echo "token=$token" >>"$GITHUB_OUTPUT"
      - run: |
          echo "::group::Log in"
          echo "logging in with $TOKEN"
          echo "${#TOKEN} characters" >&2
          echo "::endgroup::"
          echo "::notice::Logged in"
          echo "::warning title=Old::The first line%0Aand the second"
      - run: |
          printf '\033[32mgreen\033[0m\n\n\ttabbed\n'
          seq 300
          printf 'no newline'
