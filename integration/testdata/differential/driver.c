// The differential test's driver makes the system calls that stdin lists, and prints what each returned.
// It is in C since Go's runtime has threads, signals and descriptors of its own.
//
// A sequence is a line with its directory, a line for each step, and an empty line. A step is
//
//     ACTOR MANNER REGISTER CALL ARGUMENT...
//
// An actor is a thread or a process. Actor 0 starts in the directory's "tree", with no descriptors. Steps run in
// order, and each leaves its result in its register. CALL is a system call's number, or a word in perform.
// An argument is a letter and a value:
//
//     n  a number                 x  bytes, in hex
//     r  a register's content     o  bytes that are printed after the call
//                                 e  bytes that end where readable memory does
//
// Each step prints "OUTCOME RESULT SIGXFSZ-COUNT BYTES...".
#define _GNU_SOURCE
#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MAX_STEPS = 8192, MAX_ACTORS = 256, MAX_ARGS = 6, HEAP = 16 << 20, PATIENCE_SECONDS = 15 };

// SIGUSR1's handler lacks SA_RESTART, and SIGUSR2's has it. Both are blocked unless a manner says otherwise.
enum manner {
	BACKGROUND = 1,  // the next step does not wait for this one, which either signal can reach
	UNLESS_FIFO = 2, // skipped if the last "probe" found a FIFO, whose open would wait for ever
	INTERRUPTED = 4, // SIGUSR1 comes at about the time of the call
	RESTARTED = 8,   // SIGUSR2 does
	SETTLED = 16,    // repeated for a few seconds while it gives EAGAIN
	INFALLIBLE = 32, // EINTR is not excused: programs do not check this call
	CHAINED = 64,    // its path has so many links that a false ELOOP is likely
};

struct step {
	int actor, manner, count;
	unsigned char reg;
	char call[16], kinds[MAX_ARGS];
	long args[MAX_ARGS], sizes[MAX_ARGS], result;
	int oversize;
	const char *outcome;
	sem_t turn;
};

struct actor {
	pid_t pid, tid;
	_Atomic int handled, busy;
	int first;
};

// All actors share this memory, so that they need no descriptor to talk.
static struct {
	struct step steps[MAX_STEPS + 1];
	struct actor actors[MAX_ACTORS];
	long registers[256];
	int count, found_fifo;
	_Atomic int progress;
	unsigned long digest;
	size_t used;
	char heap[HEAP];
} *shared;

static char *directory;
static __thread struct actor *self;
static __thread volatile int oversize;

static void on_signal(int number) {
	if (number == SIGXFSZ)
		oversize++;
	else
		self->handled++;
}

static void mask_signals(int how) {
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	sigaddset(&set, SIGUSR2);
	pthread_sigmask(how, &set, NULL);
}

static unsigned long digest_tree(int at, const char *name) {
	struct stat st;
	if (fstatat(at, name, &st, AT_SYMLINK_NOFOLLOW))
		return 0;
	unsigned long sum = 0, facts[] = {st.st_ino, st.st_mode, st.st_nlink, st.st_size, st.st_ctim.tv_sec, st.st_ctim.tv_nsec};
	for (size_t i = 0; i < sizeof facts / sizeof *facts; i++)
		sum = sum * 1000003 + facts[i];
	DIR *dir = S_ISDIR(st.st_mode) ? fdopendir(openat(at, name, O_RDONLY)) : NULL;
	if (!dir)
		return sum;
	for (struct dirent *e; (e = readdir(dir));)
		if (strcmp(e->d_name, ".") && strcmp(e->d_name, ".."))
			sum += digest_tree(dirfd(dir), e->d_name);
	closedir(dir);
	return sum;
}

// digest sums up the tree and which descriptors are open. A child looks, as the actor may be at its limit.
static unsigned long digest(void) {
	pid_t child = fork();
	if (child == 0) {
		struct rlimit limit;
		getrlimit(RLIMIT_NOFILE, &limit);
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
		unsigned long open = 0;
		for (int fd = 0; fd < 64; fd++)
			open = open << 1 | (fcntl(fd, F_GETFD) >= 0);
		shared->digest = open + digest_tree(AT_FDCWD, directory);
		_exit(0);
	}
	if (waitpid(child, NULL, 0) != child)
		abort();
	return shared->digest;
}

static void *act(void *actor);

static long start_process(struct actor *actor) {
	pid_t child = fork();
	if (child == 0) {
		alarm(20 * PATIENCE_SECONDS); // in case the driver is killed
		act(actor);
	}
	if (child > 0)
		actor->pid = child;
	return child < 0 ? -1 : 0;
}

// execute returns the exit status of a program, or fails as execve did.
static long execute(char *path) {
	volatile int failure = 0;
	int status;
	pid_t child = vfork();
	if (child == 0) {
		execve(path, (char *[]){path, NULL}, (char *[]){NULL});
		failure = errno;
		_exit(127);
	}
	waitpid(child, &status, 0);
	errno = failure;
	return failure ? -1 : status;
}

// interrupt signals an actor until its call ends, or until a handler with SA_RESTART has run twice.
static void interrupt(struct actor *actor, int number, int whole_process) {
	for (int before = actor->handled; usleep(1000), actor->busy && (number == SIGUSR1 || actor->handled < before + 2);)
		if (whole_process)
			kill(actor->pid, number);
		else
			syscall(SYS_tgkill, actor->pid, actor->tid, number);
}

static long perform(struct step *s, long *a) {
	if (s->call[0] <= '9')
		return syscall(atol(s->call), a[0], a[1], a[2], a[3], a[4], a[5]);
	if (!strcmp(s->call, "exec"))
		return execute((char *)a[0]);
	if (!strcmp(s->call, "nap"))
		return usleep(a[0]);
	if (!strcmp(s->call, "probe")) {
		struct stat st;
		return shared->found_fifo = !syscall(SYS_newfstatat, a[0], a[1], &st, 0) && S_ISFIFO(st.st_mode);
	}
	struct actor *other = &shared->actors[a[0]];
	if (!strcmp(s->call, "fork")) {
		other->first = s - shared->steps;
		return start_process(other);
	} else if (!strcmp(s->call, "thread")) {
		pthread_t thread;
		other->first = s - shared->steps;
		return pthread_create(&thread, NULL, act, other);
	} else if (!strcmp(s->call, "kill")) {
		if (other->pid <= 0 || kill(other->pid, SIGKILL) || waitpid(other->pid, NULL, 0) < 0)
			abort();
	} else if (!strcmp(s->call, "interrupt")) {
		interrupt(other, a[1], a[2]);
	} else if (!strcmp(s->call, "join")) {
		while (other->busy)
			usleep(100);
	} else {
		abort();
	}
	return 0;
}

static long attempt(struct step *s) {
	long args[MAX_ARGS];
	for (int i = 0; i < MAX_ARGS; i++)
		args[i] = s->kinds[i] == 'r' ? shared->registers[s->args[i]] : s->args[i];
	long result = perform(s, args);
	// A mount anywhere on the machine restarts a look-up, and the kernel then counts its links twice. A true ELOOP stays.
	for (int tries = 0; s->manner & CHAINED && result < 0 && errno == ELOOP && tries < 10; tries++)
		result = perform(s, args);
	for (int tries = 0; s->manner & SETTLED && result < 0 && errno == EAGAIN && tries < 5000; tries++) {
		usleep(1000);
		result = perform(s, args);
	}
	return result < 0 ? -errno : result;
}

// attempt_signalled makes a call while a signal is on its way. One that comes before the sandbox has taken the call
// gives EINTR, which no flag of the kernel's prevents. Such a call is repeated, but it must have changed nothing.
static long attempt_signalled(struct step *s) {
	unsigned long before = s->manner & INTERRUPTED ? digest() : 0;
	struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = s->manner & INTERRUPTED ? SIGUSR1 : SIGUSR2};
	event._sigev_un._tid = self->tid;
	timer_t timer;
	if (timer_create(CLOCK_MONOTONIC, &event, &timer))
		abort();
	mask_signals(SIG_UNBLOCK);
	timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 2000 + (s - shared->steps) * 7919 % 80000}, NULL);
	long result = attempt(s);
	mask_signals(SIG_BLOCK);
	timer_delete(timer);
	if (result != -EINTR || s->manner & (RESTARTED | INFALLIBLE))
		return result;
	s->outcome = digest() == before ? "repeated" : "changed";
	return attempt(s);
}

static void run(struct step *s) {
	s->outcome = "hung";
	oversize = 0;
	if (s->manner & UNLESS_FIFO && shared->found_fifo) {
		s->result = -1;
		s->outcome = "skipped";
	} else if (s->manner & BACKGROUND) {
		self->busy = 1;
		mask_signals(SIG_UNBLOCK);
		sem_post(&s[1].turn);
		s->result = attempt(s);
		mask_signals(SIG_BLOCK);
	} else {
		s->result = s->manner & (INTERRUPTED | RESTARTED) ? attempt_signalled(s) : attempt(s);
	}
	if (!strcmp(s->outcome, "hung"))
		s->outcome = "returned";
	s->oversize = oversize;
	shared->registers[s->reg] = s->result < 0 ? -1 : s->result;
	shared->progress++;
	self->busy = 0;
	if (!(s->manner & BACKGROUND))
		sem_post(&s[1].turn);
}

// act runs an actor's steps. Two in a row have no system call between them, which leaves races their chance.
static void *act(void *actor) {
	self = actor;
	self->pid = getpid();
	self->tid = gettid();
	for (struct step *s = shared->steps + self->first; s < shared->steps + shared->count; s++)
		if (&shared->actors[s->actor] == self) {
			while (sem_wait(&s->turn)) {}
			run(s);
		}
	for (;;)
		pause();
	return NULL;
}

static void parse_argument(struct step *s, char *word) {
	int i = s->count++;
	s->kinds[i] = *word++;
	if (s->kinds[i] == 'n' || s->kinds[i] == 'r') {
		s->args[i] = strtol(word, NULL, 10);
		return;
	}
	size_t size = s->sizes[i] = strlen(word) / 2, page = getpagesize();
	if (shared->used + size + 3 * page > HEAP)
		errx(1, "the sequence is too large");
	char *bytes = shared->heap + shared->used;
	if (s->kinds[i] == 'e') {
		char *edge = (char *)(((size_t)bytes + size + page) / page * page);
		if (mprotect(edge, page, PROT_NONE))
			err(1, "mprotect");
		bytes = edge - size;
		shared->used = edge + page - shared->heap;
	} else {
		shared->used += size / 8 * 8 + 8;
	}
	for (size_t j = 0; j < size; j++)
		bytes[j] = strtol((char[]){word[2 * j], word[2 * j + 1], 0}, NULL, 16);
	s->args[i] = (long)bytes;
}

static void parse_steps(void) {
	static char *line;
	static size_t room;
	while (getline(&line, &room, stdin) > 1) {
		struct step *s = &shared->steps[shared->count++];
		int rest;
		if (shared->count > MAX_STEPS || sscanf(line, "%d %d %hhu %15s%n", &s->actor, &s->manner, &s->reg, s->call, &rest) != 4 ||
		    s->actor >= MAX_ACTORS)
			errx(1, "bad step: %s", line);
		for (char *word = strtok(line + rest, " \n"); word; word = strtok(NULL, " \n"))
			parse_argument(s, word);
		s->outcome = "unreached";
	}
	for (int i = 0; i <= shared->count; i++)
		sem_init(&shared->steps[i].turn, 1, i == 0);
}

// supervise runs the steps until the last has returned or one hangs, and then ends the actors.
static void supervise(void) {
	pid_t first = fork();
	if (first < 0)
		err(1, "fork");
	if (first == 0) {
		if (setpgid(0, 0) || chdir(directory) || chdir("tree") || syscall(SYS_close_range, 0, ~0U, 0))
			err(1, "%s", directory);
		alarm(20 * PATIENCE_SECONDS);
		act(shared->actors);
	}
	static int patience = PATIENCE_SECONDS;
	for (;;) {
		int seen = shared->progress;
		struct timespec until;
		clock_gettime(CLOCK_MONOTONIC, &until);
		until.tv_sec += patience;
		if (!sem_clockwait(&shared->steps[shared->count].turn, CLOCK_MONOTONIC, &until))
			break;
		if (seen == shared->progress) {
			patience = 1; // the test has failed, and should say so before its own time is up
			break;
		}
	}
	kill(-first, SIGKILL);
	while (wait(NULL) > 0) {}
}

static void print_steps(void) {
	for (struct step *s = shared->steps; s < shared->steps + shared->count; s++) {
		printf("%s %ld %d", s->outcome, s->result, s->oversize);
		for (int i = 0; i < s->count; i++)
			for (long j = 0; s->kinds[i] == 'o' && j < s->sizes[i]; j++)
				printf(j ? "%02x" : " %02x", ((unsigned char *)s->args[i])[j]);
		putchar('\n');
	}
	fflush(stdout);
}

int main(void) {
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL);
	sigaction(SIGUSR2, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART}, NULL);
	sigaction(SIGXFSZ, &(struct sigaction){.sa_handler = on_signal}, NULL);
	signal(SIGIO, SIG_IGN); // a lease is being broken
	signal(SIGPIPE, SIG_IGN);
	mask_signals(SIG_BLOCK);
	for (size_t room = 0; getline(&directory, &room, stdin) > 0;) {
		directory[strcspn(directory, "\n")] = 0;
		shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
		if (shared == MAP_FAILED)
			err(1, "mmap");
		parse_steps();
		supervise();
		print_steps();
		munmap(shared, sizeof *shared);
	}
	return 0;
}
