#include "textflag.h"

// The kernel calls this as a C function, and restores every register afterwards.
// Its second argument is the siginfo_t, whose first byte is the signal.
TEXT handler<>(SB),NOSPLIT|NOFRAME,$0
	MOVQ	·sink(SB), DI
	MOVQ	$1, DX
	MOVQ	$1, AX		// write
	SYSCALL
	RET

// func handlerAddress() uintptr
TEXT ·handlerAddress(SB),NOSPLIT,$0-8
	LEAQ	handler<>(SB), AX
	MOVQ	AX, ret+0(FP)
	RET
