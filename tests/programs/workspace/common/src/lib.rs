thread_local!(static SEEN: std::cell::Cell<u64> = std::cell::Cell::new(0));

#[inline(never)]
pub fn respond(request: u64) -> u64 {
    SEEN.with(|seen| seen.set(seen.get() + 1));
    if request % 3 == 0 {
        outside::outside_helper(request)
    } else {
        request
    }
}
