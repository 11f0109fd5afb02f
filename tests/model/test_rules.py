from rainlytics_nb.model.rules import RainlyticsRules, Rules


def test_rainlytics_rules_inherit_no_rule_from_the_default():
    """An inherited rule would silently change the results that must match Rainlytics."""
    inherited = {name for name in vars(Rules).keys() - vars(RainlyticsRules).keys() if not name.startswith("__")}
    assert inherited == {"add_decoded_columns", "without_deduplication"}
