"""Exported firmware, built and run: on this computer under sanitizers, and on emulated microcontrollers."""

import re
import shutil
import subprocess
from typing import NamedTuple

import numpy as np
import pytest

WARNINGS = ["-Wall", "-Wextra", "-Wshadow", "-Werror"]
SMALL = ["-Os", "-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections", "-DWSN_NO_MAIN"]
SMALL_AVR = ["-std=gnu99", "-fno-inline", "-mcall-prologues", "-mrelax", "-mstrict-X"]

# Readings in; and out, a line of frames for each epoch.
HOST = """
#include <stdio.h>
#include <stdlib.h>
#include "wsn_node.h"
int main(int count, char **arguments) {
    size_t channels = (size_t)atoi(arguments[count - 1]);
    int32_t *readings = malloc(channels * sizeof *readings);
    wsn_state state;
    uint8_t payload[WSN_MAX_PAYLOAD];
    wsn_init(&state, wsn_designs[atoi(arguments[1])]);
    while (fread(readings, sizeof *readings, channels, stdin) == channels) {
        for (size_t size = wsn_step(&state, readings, payload); size; size = wsn_more(&state, payload)) {
            for (size_t index = 0; index < size; index++) printf("%02x", payload[index]);
            putchar(' ');
        }
        putchar('\\n');
    }
    free(readings);
}
"""
# gcc calls these two of its own accord, and the bare toolchain has no library.
CORTEX = """
#include "wsn_node.h"
void *memcpy(void *to, const void *from, size_t size) {
    while (size--) ((volatile char *)to)[size] = ((const char *)from)[size];
    return to;
}
void *memset(void *to, int value, size_t size) {
    while (size--) ((volatile char *)to)[size] = (char)value;
    return to;
}
wsn_state state;
size_t bare(const int32_t *readings, uint8_t *payload) {
    wsn_init(&state, &wsn_design_NODE);
    return wsn_step(&state, readings, payload);
}
"""
AVR = """
#include <avr/interrupt.h>
#include <avr/sleep.h>
#include "wsn_node.h"
int32_t wsn_check_NODE(void);
int main(void) {
    UCSR0B = 1 << TXEN0;
    for (const char *text = wsn_check_NODE() ? "differs\\n" : "agrees\\n"; *text; text++) {
        while (!(UCSR0A & 1 << UDRE0)) {}
        UDR0 = *text;
    }
    cli();
    sleep_mode();
}
"""


def needs(*programs):
    absent = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(absent), reason=f"{', '.join(absent)} is not installed")


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, timeout=120, **options)
    assert done.returncode == 0, done.stderr.decode()[-3000:]
    return done


def build(folder, name, main, compiler, *flags):
    (folder / f"{name}.c").write_text(main)
    sources = [folder / f"{name}.c", *(folder / "firmware").glob("*.c")]
    call(compiler, *WARNINGS, "-I", folder / "firmware", *sources, *flags, "-o", folder / name)
    return folder / name


def host_program(folder):
    checks = [
        "-std=c99",
        "-pedantic",
        "-Wconversion",
        "-fsanitize=address,undefined",
        "-fno-sanitize-recover=all",
    ]
    return build(folder, "host", HOST, "gcc", *checks)


def frames_from(program, node, readings):
    """Each epoch's frames."""
    given = np.ascontiguousarray(readings, np.int32).tobytes()
    # The firmware has no heap, and the search for leaks cannot run in every container.
    lines = call(program, node, readings.shape[1], input=given, env={"ASAN_OPTIONS": "detect_leaks=0"}).stdout
    return [list(map(bytes.fromhex, line.split())) for line in lines.decode().splitlines()]


class CortexRun(NamedTuple):
    first_difference: int
    flash_bytes: int
    state_bytes: int
    stack_bytes: int  # below the caller of wsn_step
    most_instructions: int  # from one call of wsn_step to the next


def on_cortex(folder, node):
    """Runs a node's vectors on an emulated Cortex-M0."""
    unicorn = pytest.importorskip("unicorn")
    registers = unicorn.arm_const
    main = CORTEX.replace("NODE", str(node))
    flags = ["-mcpu=cortex-m0plus", "-std=c99", "-ffreestanding", "-nostdlib", *SMALL, "-lgcc"]
    flags += ["-Wl,-Ttext=0x1000", "-Wl,-Tbss=0x20000000"]
    vectors = folder / "test/wsn_vectors.c"
    bare = build(folder, "bare", main, "arm-none-eabi-gcc", *flags, "-Wl,-e,bare")
    flash, data, state = map(int, call("arm-none-eabi-size", bare).stdout.splitlines()[1].split()[:3])
    program = build(folder, "cortex", main, "arm-none-eabi-gcc", vectors, *flags, f"-Wl,-e,wsn_check_{node}")
    call("arm-none-eabi-objcopy", "-O", "binary", "-j", ".text", "-j", ".rodata", program, folder / "image")
    names = call("arm-none-eabi-nm", program).stdout.decode()
    address = {name: int(place, 16) for place, name in re.findall(r"(\w+) T (\w+)", names)}

    ram, ram_bytes, stop = 0x20000000, 2**17, 0x100
    core = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB | unicorn.UC_MODE_MCLASS)
    core.ctl_set_cpu_model(registers.UC_CPU_ARM_CORTEX_M0)
    core.mem_map(0, 2**21)
    core.mem_map(ram, ram_bytes)
    core.mem_write(0x1000, (folder / "image").read_bytes())
    paint = b"\xa5" * (ram_bytes // 2)
    core.mem_write(ram + len(paint), paint)
    core.reg_write(registers.UC_ARM_REG_SP, ram + ram_bytes)
    core.reg_write(registers.UC_ARM_REG_LR, stop | 1)
    counts = [0]
    callers_stack = []

    def count(core, start, size, _):
        if start == address["wsn_step"]:
            counts.append(0)
            callers_stack.append(ram + ram_bytes - core.reg_read(registers.UC_ARM_REG_SP))
        counts[-1] += size // 2  # an instruction takes two bytes, or four for a call

    core.hook_add(unicorn.UC_HOOK_BLOCK, count)
    core.emu_start(address[f"wsn_check_{node}"] | 1, stop)
    stack = len(core.mem_read(ram + len(paint), len(paint)).lstrip(paint[:1])) - callers_stack[0]
    return CortexRun(core.reg_read(registers.UC_ARM_REG_R0), flash + data, state, stack, max(counts[1:]))


def agrees_on_avr(folder, node):
    """Runs a node's vectors on an emulated ATmega1284P."""
    flags = ["-mmcu=atmega1284p", *SMALL_AVR, *SMALL, folder / "test/wsn_vectors.c"]
    program = build(folder, "avr", AVR.replace("NODE", str(node)), "avr-gcc", *flags)
    done = call("simavr", "-m", "atmega1284p", "-f", "16000000", program)
    return b"agrees" in done.stdout + done.stderr
