out/sum: src/main.c src/sum.c
	mkdir -p out
	$(CC) $(CFLAGS) -o $@ $^

check: out/sum
	out/sum

clean:
	rm -rf out

.PHONY: check clean
