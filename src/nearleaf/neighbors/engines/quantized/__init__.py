"""The quantized engine: a lower bound from integer codes filters the rows, and the exact distance refines the rest."""
