from rlhf.envs.registry import TASKS, get_preset


def test_ale_id_gets_its_preset_mask_or_a_warning():
    pong = get_preset("ale/pong")
    assert (pong.name, pong.view, pong.warning_message) == ("ALE/Pong-v5", TASKS["pong"].view, "")
    assert get_preset("ALE/Enduro-v5").script is None
    assert "no score mask" in get_preset("ALE/Boxing-v5").warning_message
