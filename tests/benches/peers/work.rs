//! The step of each contender that is written in Rust.

pub(crate) async fn work<E>(number: u32, hang_at: u32) -> Result<String, E> {
    if number == hang_at {
        println!("reached");
        std::future::pending::<()>().await;
    }
    let mut bytes = vec![0; 1024];
    fastrand::fill(&mut bytes);
    bytes.iter_mut().for_each(|byte| *byte = b'a' + *byte % 26);
    Ok(String::from_utf8(bytes).unwrap_or_default())
}
