# patterns: JavaScript action, files from steps, files from actions, renames, modes, links, file becomes folder, folder becomes file, names with spaces
# shows: the action called bash on the runner
# shows: packaged notes
# shows: notes.txt had 6 bytes
# shows: 1.5.0 was a folder
on: push
jobs:
  ci:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v7
      - run: |
          echo notes >notes.txt
          echo plum >>data/fruit.txt
          mv "data/read me.txt" "data/new name.txt"
          chmod +x scripts/functions.sh
          ln -s data/fruit.txt latest
          rm data/old.txt
          rm VERSION && mkdir VERSION && echo 1.5.0 >VERSION/number
          rm -r src && echo was a folder >src
      - id: package
        uses: ./.github/actions/package
        with: {file: notes.txt}
      - uses: ./.github/actions/script
        with:
          script: |
            console.log(fs.readFileSync("VERSION/number", "utf8").trim(), fs.readFileSync("src", "utf8").trim());
            fs.appendFileSync("latest", "quince\n");
            fs.renameSync("data/new name.txt", "data/third name.txt");
            fs.chmodSync("scripts/version.sh", 0o644);
            fs.symlinkSync("../Makefile", "data/rules");
            fs.rmSync("VERSION", {recursive: true});
            fs.writeFileSync("VERSION", "2.0.0\n");
            fs.rmSync("src");
            fs.mkdirSync("src");
            fs.writeFileSync("src/new.c", "\n");
      - run: |
          packaged
          echo "$PACKAGED had ${{ steps.package.outputs.size }} bytes"
          cat latest VERSION
          find . -name '.git*' -prune -o -printf '%p %y %l\n' | LC_ALL=C sort
          find scripts -type f -perm -u+x
