# patterns: deep working-directory, make, names with spaces, paths in text
# shows: 2 + 3 = 5
on: push
jobs:
  ci:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v7
      - run: mkdir -p "out/linux/x86 64/gcc/release/objects"
      - working-directory: out/linux/x86 64/gcc/release/objects
        run: gcc -c ${{ github.workspace }}/src/*.c && ls -1
      - working-directory: out/linux/x86 64/gcc/release
        run: gcc -o sum objects/*.o && ./sum
