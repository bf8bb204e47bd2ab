#[test]
fn the_server_starts() {
    let status = std::process::Command::new(env!("CARGO_BIN_EXE_server")).status();
    assert!(status.unwrap().success());
}
