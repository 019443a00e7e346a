# Builds an exported digits.c for a Cortex-M0, and runs it under QEMU. docs/microcontroller.md explains.
FOLDER ?= ../../build/mcu
IMAGES ?= ../../data/tiny/t10k-images-idx3-ubyte
LABELS ?= $(subst images-idx3,labels-idx1,$(IMAGES))

COMPILE := arm-none-eabi-gcc -mcpu=cortex-m0 -mthumb -Os -std=c99 -Wall -Wextra -pedantic -Werror \
	-ffunction-sections -fdata-sections -Wl,--gc-sections -nostartfiles --specs=nano.specs -T microbit.ld

.PHONY: run
run: $(FOLDER)/digits.c
	$(COMPILE) -Wl,--entry=digits_classify,--undefined=digits_class_names $< -o $(FOLDER)/network.elf
	$(COMPILE) -Wl,--entry=reset -I$(FOLDER) -DDIGITS_SELF_TEST -DIMAGES='"$(IMAGES)"' -DLABELS='"$(LABELS)"' \
		main.c board.c $< -o $(FOLDER)/example.elf
	arm-none-eabi-size $(FOLDER)/network.elf $(FOLDER)/example.elf
	qemu-system-arm -machine microbit -display none -monitor none -serial none -chardev stdio,id=text \
		-semihosting-config enable=on,chardev=text -kernel $(FOLDER)/example.elf </dev/null

$(FOLDER)/digits.c:
	$(error there is no network yet; write one with: lenet-train export $(abspath $@))
