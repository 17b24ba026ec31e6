//! The stored objects that a write reads, found without reading them.

use meshwright_core::id::ObjectUid;
use meshwright_spec::DocumentKind;
use sqlx::PgConnection;

use crate::Result;

/// What a write names.
pub struct Scope<'a> {
    pub named: &'a [(DocumentKind, &'a str)],
    /// The key of the set that it prunes.
    pub pruned_set: Option<String>,
    /// Another team's objects do not exist for it.
    pub team: Option<&'a str>,
}

/// Defines `written` and `touched`: the objects in scope, and those with their meshes and all members of either.
macro_rules! with_touched {
    ($rest:literal) => {
        concat!(
            "WITH named AS (SELECT * FROM unnest($1::text[], $2::text[]) AS named (kind, name)),
             written AS (
                 SELECT uid FROM (
                     SELECT uid, team FROM named JOIN objects USING (kind, name) WHERE removed_at IS NULL
                     UNION SELECT uid, team FROM objects WHERE apply_set = $3 AND removed_at IS NULL) found
                 WHERE team = coalesce($4, team)),
             meshes AS (SELECT mesh_uid AS uid FROM written JOIN members ON cluster_uid = uid),
             touched AS (
                 SELECT uid FROM written UNION SELECT uid FROM meshes
                 UNION SELECT cluster_uid FROM members
                       WHERE mesh_uid = ANY(ARRAY(SELECT uid FROM written UNION SELECT uid FROM meshes))) ",
            $rest
        )
    };
}

impl Scope<'_> {
    fn names(&self) -> (Vec<&'static str>, Vec<&str>) {
        self.named.iter().map(|(kind, name)| (kind.as_str(), *name)).unzip()
    }

    /// The objects to lock: those in scope, a cluster's mesh, and a mesh's members.
    pub async fn with_neighbours(&self, db: &mut PgConnection) -> Result<Vec<ObjectUid>> {
        let query = with_touched!(
            "SELECT uid FROM written UNION SELECT uid FROM meshes
             UNION SELECT cluster_uid FROM written JOIN members ON mesh_uid = uid"
        );
        let (kinds, names) = self.names();
        Ok(sqlx::query_scalar(query)
            .bind(kinds)
            .bind(names)
            .bind(&self.pruned_set)
            .bind(self.team)
            .fetch_all(db)
            .await?)
    }

    /// The weight of all that the write reads, with the clusters `joining` a mesh. A mesh is read again for each of
    /// its members in scope, which costs time but no memory, and counts a tenth.
    pub async fn weight(&self, db: &mut PgConnection, joining: &[&str]) -> Result<i64> {
        let query = with_touched!(
            "SELECT coalesce(sum(weight), 0)::bigint FROM (
                 SELECT weight FROM objects WHERE uid = ANY(ARRAY(
                     SELECT uid FROM touched
                     UNION SELECT uid FROM objects WHERE kind = 'Cluster' AND name = ANY($5) AND removed_at IS NULL
                                                     AND team = coalesce($4, team)))
                 UNION ALL SELECT weight / 10 FROM meshes JOIN objects USING (uid)
                 UNION ALL SELECT weight FROM named JOIN definitions USING (kind, name) WHERE team = coalesce($4, team)
                 UNION ALL SELECT weight FROM definitions WHERE $3 IS NOT NULL AND apply_set = $3
                                                            AND (kind, name) NOT IN (SELECT * FROM named)) parts"
        );
        let (kinds, names) = self.names();
        let query = sqlx::query_scalar(query).bind(kinds).bind(names).bind(&self.pruned_set).bind(self.team);
        Ok(query.bind(joining).fetch_one(db).await?)
    }
}
