#[inline(never)]
pub fn outside_helper(value: u64) -> u64 {
    std::hint::black_box(value) + 1
}
