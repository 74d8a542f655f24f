"""Each operation once, as data: check, encode, decode. No I/O."""
