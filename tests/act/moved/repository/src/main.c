#include <stdio.h>

int sum(int a, int b);

int main(void) {
    printf("2 + 3 = %d\n", sum(2, 3));
    return 0;
}
