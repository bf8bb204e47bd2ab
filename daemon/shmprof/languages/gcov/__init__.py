"""GCC's counters: .gcda files in and out, and what the .gcno files say about them."""
