// A ROM that stands in for both firmware and Linux: enough to run one static program in Bochs.
// The disk is a copy of memory from IMAGE on. It holds the program, its stack and its input, and
// receives its output. __main__.py lays it out, and defines the names in capitals.

        .set ROM, 0xf0000
        .set PAGE_TABLES, 0x1000
        // The system calls' state.
        .set input_at, 0x3000
        .set output_at, 0x3008
        .set heap_end, 0x3010
        .set stack_top, 0x8000

        .macro write_port port, value
        mov \value, %al
        mov $\port, %dx
        out %al, %dx
        .endm

        .macro set_bits register, bits
        mov \register, %eax
        or $\bits, %eax
        mov %eax, \register
        .endm

        .macro dispatch number, handler
        cmp $\number, %eax
        je \handler
        .endm

        .code16
start:  movl $PAGE_TABLES + 0x1003, PAGE_TABLES
        movl $0x83, PAGE_TABLES + 0x1000  // one page maps the first GiB to itself
        mov $PAGE_TABLES, %eax
        mov %eax, %cr3
        set_bits %cr4, 0x40620            // PAE, SSE and XSAVE
        mov $0xc0000080, %ecx             // EFER: long mode and SYSCALL
        rdmsr
        or $0x101, %eax
        wrmsr
        lgdtl %cs:gdt_pointer - start
        mov $0x80000033, %eax             // paging, protection and the FPU
        mov %eax, %cr0
        ljmpl $8, $ROM + long_mode - start

        .code64
long_mode:
        mov $stack_top, %esp
        fninit
        xor %ecx, %ecx                    // XCR0: x87, SSE, AVX and AVX-512 state
        xor %edx, %edx
        mov $0xe7, %eax
        xsetbv
        mov $0xc0000082, %ecx             // LSTAR
        mov $ROM + system_call - start, %eax
        wrmsr
        mov $0xc0000081, %ecx             // STAR
        mov $8, %edx
        wrmsr
        movq $INPUT, input_at
        movq $OUTPUT + 16, output_at
        movq $HEAP, heap_end
        mov $IMAGE, %edi
        mov $OUTPUT, %r9d
        mov $0x20, %r10b                  // ATA: read sectors
        call transfer
        mov $STACK, %esp
        xor %edx, %edx
        mov $ENTRY, %eax
        jmp *%rax

// Moves the memory from %rdi up to %r9 from or to the disk, 256 sectors at a time.
transfer:
        lea -IMAGE(%rdi), %ebx
        shr $9, %ebx
        write_port 0x1f2, $0
        write_port 0x1f3, %bl
        write_port 0x1f4, %bh
        shr $16, %ebx
        write_port 0x1f5, %bl
        write_port 0x1f6, $0xe0
        write_port 0x1f7, %r10b
        mov $256, %ebx
sector: call wait_for_disk
        mov $0x1f0, %dx
        mov $128, %ecx
        cmp $0x20, %r10b
        jne 1f
        rep insl
        jmp 2f
1:      mov %rdi, %rsi
        rep outsl
        mov %rsi, %rdi
2:      dec %ebx
        jnz sector
        call wait_for_disk
        cmp %r9, %rdi
        jb transfer
        ret

wait_for_disk:
        mov $0x1f7, %dx
1:      in %dx, %al
        test $0x80, %al
        jnz 1b
        ret

// The program already runs in ring 0, so returning is a jump. Only %rax, %rcx and %r11 may change.
system_call:
        lea -128(%rsp), %rsp              // past the red zone
        push %rcx
        push %rdx
        push %rsi
        push %rdi
        dispatch 0, read
        dispatch 1, write
        dispatch 10, mprotect
        dispatch 12, brk
        dispatch 158, arch_prctl
        dispatch 231, exit
        mov $-38, %rax                    // ENOSYS: without mmap, malloc uses brk
done:   pop %rdi
        pop %rsi
        pop %rdx
        pop %rcx
        lea 128(%rsp), %rsp
        jmp *%rcx

read:   mov $INPUT_END, %eax
        sub input_at, %rax
        cmp %rdx, %rax
        cmova %rdx, %rax
        mov %rsi, %rdi
        mov input_at, %rsi
        add %rax, input_at
        jmp copy

write:  mov %rdx, %rax                    // stdout and stderr alike
        mov output_at, %rdi
        add %rax, output_at
copy:   mov %rax, %rcx
        rep movsb
        jmp done

brk:    cmp $HEAP, %rdi
        jb 1f
        mov %rdi, heap_end
1:      mov heap_end, %rax
        jmp done

arch_prctl:                               // only ARCH_SET_FS
        mov $-22, %rax
        cmp $0x1002, %edi
        jne done
        mov $0xc0000100, %ecx
        mov %esi, %eax
        xor %edx, %edx
        wrmsr
mprotect:
        xor %eax, %eax
        jmp done

exit:   mov output_at, %r9                // the output begins with its end, and the exit status
        mov %r9, OUTPUT
        mov %rdi, OUTPUT + 8
        mov $OUTPUT, %edi
        mov $0x30, %r10b                  // ATA: write sectors
        call transfer
        mov $0x8900, %dx                  // Bochs quits on reading this word here
        mov $ROM + shutdown - start, %esi
        mov $8, %ecx
        rep outsb

shutdown:
        .ascii "Shutdown"
gdt:    .quad 0, 0x00209b0000000000, 0x0000930000000000
gdt_pointer:
        .word 23
        .long ROM + gdt - start

        .code16
        .org 0xfff0                       // the reset vector
        ljmp $0xf000, $0
        .org 0x10000
