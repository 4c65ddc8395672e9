#include "textflag.h"

// The kernel calls this as a C function, and restores every register afterwards.
// Its second argument is the siginfo_t, whose first byte is the signal.
TEXT handler<>(SB),NOSPLIT|NOFRAME,$0
	MOVD	·sink(SB), R0
	MOVD	$1, R2
	MOVD	$64, R8		// write
	SVC
	RET

// func handlerAddress() uintptr
TEXT ·handlerAddress(SB),NOSPLIT,$0-8
	MOVD	$handler<>(SB), R0
	MOVD	R0, ret+0(FP)
	RET
