pub fn run(_: &mut crate::Bench) -> anyhow::Result<()> {
    anyhow::bail!("not built yet")
}
