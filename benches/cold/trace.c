/* Preloaded into `mcfgd run`, this notes the address of each function when it is first called.
 * It sets a breakpoint at each address in /root/functions, and appends to /root/called. x86-64 only. */
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

enum { BREAKPOINT = 0xcc, PAGE = 4096, LARGEST_BINARY = 64 << 20 };

static unsigned char *base, first_bytes[LARGEST_BINARY];
static FILE *called;

static void on_breakpoint(int signal, siginfo_t *info, void *context) {
    int saved = errno;
    greg_t *next = &((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    *next -= 1;
    size_t address = (unsigned char *)*next - base;
    base[address] = first_bytes[address];
    dprintf(fileno(called), "%016zx\n", address);
    errno = saved;
}

__attribute__((constructor)) static void set_breakpoints(int argc, char **argv) {
    if (argc != 2 || strcmp(program_invocation_short_name, "mcfgd") || strcmp(argv[1], "run")) return;
    FILE *functions = fopen("/root/functions", "re");
    called = fopen("/root/called", "ae");
    if (!functions || !called) err(1, "open");
    base = (unsigned char *)_r_debug.r_map->l_addr;
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_breakpoint, .sa_flags = SA_SIGINFO}, NULL);
    for (size_t address; fscanf(functions, "%zx", &address) == 1;) {
        if (mprotect(base + address / PAGE * PAGE, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC)) err(1, "mprotect");
        first_bytes[address] = base[address];
        base[address] = BREAKPOINT;
    }
}
