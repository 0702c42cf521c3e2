# patterns: files from steps, files from actions
# shows: VERSION holds 1.4.1
# shows: 1.4.2
# shows: VERSION holds 1.4.3
on: push
jobs:
  ci:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v7
      - run: sed -i s/0/1/ VERSION; touch empty; mkdir -p logs/none; echo hidden >.hidden
      - uses: ./.github/actions/show
        with: {paths: VERSION}
      - uses: ./.github/actions/script
        with:
          script: |
            fs.writeFileSync("VERSION", "1.4.2\n");
            fs.mkdirSync("cache/empty", {recursive: true});
            fs.rmSync("empty");
      - run: cat VERSION; echo 1.4.3 >VERSION; ls -1 . cache
      - uses: ./.github/actions/show
        with: {paths: VERSION}
