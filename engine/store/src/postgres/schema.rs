//! Creating the schema, and bringing it up to date.

use super::link::Link;
use crate::{Result, StoreError};

/// Each script migrates the schema to the next version. Never change a released one.
const MIGRATIONS: [&str; 2] = [include_str!("schema_1.sql"), include_str!("schema_2.sql")];

pub(super) async fn migrate(link: &Link) -> Result<()> {
    loop {
        let exists = link
            .query("SELECT to_regclass('gatefold.versions') IS NOT NULL", &[])
            .await?;
        let version: i32 = if exists[0].get(0) {
            let rows = link
                .query("SELECT max(version) FROM gatefold.versions", &[])
                .await?;
            rows[0].get(0)
        } else {
            0
        };
        let Some(migration) = MIGRATIONS.get(version as usize) else {
            return if version as usize == MIGRATIONS.len() {
                Ok(())
            } else {
                Err(StoreError::Unsupported(format!(
                    "the database has version {version} of the schema, and this Gatefold knows {}; upgrade Gatefold",
                    MIGRATIONS.len()
                )))
            };
        };
        // One statement, and so one transaction. If several processes open the store at once, the first one
        // migrates.
        let next = version + 1;
        link.execute(&format!(
            "DO $migration$ BEGIN
                PERFORM pg_advisory_xact_lock(hashtext('gatefold schema'));
                IF to_regnamespace('gatefold') IS NULL THEN CREATE SCHEMA IF NOT EXISTS gatefold; END IF;
                CREATE TABLE IF NOT EXISTS gatefold.versions (version integer PRIMARY KEY);
                INSERT INTO gatefold.versions VALUES ({next}) ON CONFLICT DO NOTHING;
                IF FOUND THEN EXECUTE $script${migration}$script$; END IF;
            END $migration$"
        ))
        .await?;
    }
}
